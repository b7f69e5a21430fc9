// The file through which a framework's process tells the launcher what happened: a JSON value a line.
"use strict";
// Taken now, since tests may replace them.
const { appendFileSync, realpathSync } = require("node:fs");
const { stringify } = JSON;

/**
 * @typedef {"passed" | "flaky" | "failed" | "skipped"} Status
 * @typedef {{name: string, status: Status, ms?: number | null, why?: string}} Case
 * @typedef {object} Event
 * @property {Case} [case]
 * @property {string} [failure] Of the file, outside any case.
 * @property {string} [found] A test file, in a listing.
 * @property {string} [test] A test's name, in a listing of what is smaller than a file.
 * @property {string} [warning]
 * @property {string} [end] Who has said all that they have to say.
 *
 * @typedef {object} Task
 * @property {string[]} program
 * @property {string[]} listArgs
 * @property {boolean} named Whether the user named the files, so that no listing vouches for them.
 * @property {string} scratch A file for the adapter's own use.
 * @property {(args: string[], stdout?: number) => Promise<void>} start Runs the program to its end.
 * @property {(event: Event) => void} tell
 *
 * @typedef {object} Adapter
 * @property {(task: Task) => Promise<void>} list
 * @property {(task: Task, file: string, name: string) => Promise<void>} run
 * @property {(name: string) => string} [fileOf] Where a test is not a file, but one case of it.
 * @property {string} [package] That has the framework's program, if their names differ.
 * @property {string[]} [witnesses] Who besides the framework must reach their end in a run.
 */

const { TESTJOBS_REPORT = "", TESTJOBS_FILE, TESTJOBS_NAME } = process.env;

/** The real path of the file to run. A listing has none. */
exports.target = TESTJOBS_FILE || undefined;

exports.testName = TESTJOBS_NAME;

/** @param {Event} event */
exports.tell = (event, report = TESTJOBS_REPORT) => appendFileSync(report, `${stringify(event)}\n`);

/** @param {string} path */
exports.real = (path) => {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
};

/**
 * The message, then the stack. Anything can be thrown.
 * @param {any} error
 * @returns {string}
 */
exports.describe = (error) => {
  if (typeof error === "string") return error;
  if (typeof error?.message !== "string") return require("node:util").inspect(error);
  const stack = String(error.stack ?? "");
  const [top, summary] = [stack, error.message].map((text) => text.split("\n", 1)[0]);
  return stack && top.includes(summary) ? stack : `${error.message}\n${stack}`;
};

exports.COVERAGE_WARNING = "coverage thresholds are not checked, since each process runs only one test file";
