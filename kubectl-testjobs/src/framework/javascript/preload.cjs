// Every Node process between the launcher and the framework loads this file first. Arguments that are appended to a
// script such as `npm test` cannot reach a program that comes before the framework, or an option of Node's.
"use strict";
const { existsSync } = require("node:fs");
const { isMainThread } = require("node:worker_threads");
const { COVERAGE_WARNING, emit, real, task } = require("./report.cjs");

/** Keeps c8 and nyc from judging a part of the suite by the floor of the whole suite. */
function ignoreCoverageFloor() {
  const args = process.argv.slice(2);
  // These commands come after the tests, and take no command of their own.
  if (["report", "check-coverage"].includes(args[0])) return;
  const kept = args.filter((word) => !/^--(check-coverage(=true)?|100)$/.test(word));
  if (kept.length < args.length && !task().isListing) emit({ warning: COVERAGE_WARNING });
  process.argv.splice(2, Infinity, "--check-coverage=false", ...kept);
}

/** Jest would take a flag that is given twice for a list, so our flags replace the command's own. */
function dropRepeatedJestFlags() {
  const { argv } = process;
  for (const flag of ["--testSequencer", "--testFailureExitCode", "--outputFile"]) {
    const [first, second] = argv.flatMap((word, at) => (word.split("=")[0] === flag ? at : []));
    if (second) argv.splice(first, argv[first] === flag ? 2 : 1);
  }
}

if (isMainThread && process.env.TESTJOBS_FOLDER) {
  if (/\/(c8\/bin\/c8|nyc\/bin\/nyc)\.js$/.test(real(process.argv[1] ?? ""))) ignoreCoverageFloor();
  if (process.argv.includes(`--testSequencer=${__dirname}/sequencer.cjs`)) dropRepeatedJestFlags();
  // Only the files of node:test's adapter include this script.
  const takeOver = `${__dirname}/take-over.cjs`;
  if (process.execArgv.includes("--test") && existsSync(takeOver)) require(takeOver);
}
