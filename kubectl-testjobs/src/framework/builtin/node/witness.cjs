// Says whether the test file's process came to its own end. node:test takes any exit 0 for a pass.
"use strict";
const { isMainThread } = require("node:worker_threads");
const { real, target, tell } = require("./report.cjs");

// The runner above the file, and what the file forks, load this too.
const runsTests = process.env.NODE_TEST_CONTEXT || process.execArgv.some((it) => /test-isolation=none/.test(it));

if (runsTests && isMainThread && !process.send && real(process.argv[1] ?? "") === target) {
  const { exit } = process;
  let ended = false;
  process.on("beforeExit", () => (ended = true));
  process.on("exit", () => ended && tell({ end: "file" }));
  process.exit = (...args) => {
    // With --test-force-exit, the runner itself exits after the last test.
    ended = /node:internal\/test_runner/.test(String(new Error().stack).split("\n")[2]);
    return exit.apply(process, args);
  };
}
