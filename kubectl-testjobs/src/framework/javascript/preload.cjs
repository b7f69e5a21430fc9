// Every Node process between the launcher and the framework loads this file first. Arguments that are appended to a
// script such as `npm test` cannot reach a program that comes before the framework, or an option of Node's.
"use strict";
const { existsSync } = require("node:fs");
const { isMainThread } = require("node:worker_threads");
const { real } = require("./report.cjs");

/** Jest would take a flag that is given twice for a list, so our flags replace the command's own. */
function dropRepeatedJestFlags() {
  const { argv } = process;
  for (const flag of ["--testSequencer", "--testFailureExitCode", "--outputFile", "--testLocationInResults"]) {
    const [first, second] = argv.flatMap((word, at) => (word.split("=")[0] === flag ? at : []));
    if (second) argv.splice(first, argv[first] === flag && flag !== "--testLocationInResults" ? 2 : 1);
  }
}

if (isMainThread && process.env.TESTJOBS_FOLDER) {
  const wrapper = real(process.argv[1] ?? "").match(/\/(c8|nyc)\/bin\/\1\.js$/)?.[1];
  if (wrapper) require("./wrappers.cjs")[/** @type {"c8" | "nyc"} */ (wrapper)]();
  if (process.argv.includes(`--testSequencer=${__dirname}/sequencer.cjs`)) dropRepeatedJestFlags();
  // Only the files of node:test's adapter include this script.
  const takeOver = `${__dirname}/take-over.cjs`;
  if (process.execArgv.includes("--test") && existsSync(takeOver)) require(takeOver);
}
