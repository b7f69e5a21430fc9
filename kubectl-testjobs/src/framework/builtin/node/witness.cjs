// Reports whether the test file's process ran to its natural end. node:test counts any exit code 0 as a pass.
"use strict";
const { appendFileSync } = require("node:fs");
const { isMainThread } = require("node:worker_threads");
const { real, scratch } = require("./report.cjs");

// The parent test runner, and any process that the test file forks, load this script too.
const runsTests = process.env.NODE_TEST_CONTEXT || process.execArgv.some((it) => /test-isolation=none/.test(it));

if (runsTests && isMainThread && !process.send && real(process.argv[1] ?? "") === process.env.TESTJOBS_FILE) {
  const { exit } = process;
  let ended = false;
  process.on("beforeExit", () => (ended = true));
  process.on("exit", () => ended && appendFileSync(scratch, "ended\n"));
  process.exit = (...args) => {
    // With --test-force-exit, the runner itself exits after the last test.
    ended = /node:internal\/test_runner/.test(String(new Error().stack).split("\n")[2]);
    return exit.apply(process, args);
  };
}
