// How a framework's process talks to the launcher. Events go into a file, one JSON value per line, so that they survive
// a crash and pass through any package manager.
"use strict";
// These functions are saved before any test runs, since tests may replace them. Once tests run, only those are used that
// call no other function of `fs`.
const { openSync, readFileSync, readSync, realpathSync, writeSync } = require("node:fs");
const { setTimeout } = require("node:timers");
const { getHeapStatistics } = require("node:v8");
const { parse, stringify } = JSON;
const [kill, memoryInUse] = [process.kill.bind(process), process.memoryUsage.rss];

/**
 * @typedef {"passed" | "flaky" | "failed" | "skipped"} Status
 * @typedef {{name: string, status: Status, ms?: number | null, why?: string, line?: number, class?: string}} Case
 * @typedef {{name: string, unit?: string, bytes?: number}} Listed A test, the group that it must stay in, and its size.
 * @typedef {object} Event
 * @property {Listed[]} [tests] A listing.
 * @property {{file: string, line?: number, why: string}} [broken] A file that does not load, and ends the listing.
 * @property {boolean} [isOrdered] With `tests`: the project has chosen their order.
 * @property {{hasTeardown: boolean, isSpent: boolean}} [ready] The last file is over, and the process waits for the next.
 * @property {Case} [case] A case of the file that is running.
 * @property {boolean} [atRunTime] With `case`: the case may have skipped itself while running.
 * @property {string} [failure] A failure outside any case.
 * @property {string} [began] The name of a test that has begun, if tests are smaller than files.
 * @property {Case} [result] The result of such a test.
 * @property {boolean} [isBlocked] With `result`: the test was skipped because another test has failed.
 * @property {string} [output] Text to print.
 * @property {string} [problem] A fault of the project that no test has caused.
 * @property {string} [warning]
 * @property {"measuring" | "saved"} [coverage] A tool has begun to measure coverage, or has saved all its data.
 * @property {{floor: string, isUnder: boolean}} [judged] In a merge, a tool has judged its floors.
 * @property {boolean} [end] The framework has reached the end of its run.
 *
 * @typedef {object} Request What the user asked for.
 * @property {string} framework
 * @property {string[]} program
 * @property {string[]} listArgs
 * @property {boolean} named Whether the user named the tests, so that no listing has confirmed them.
 *
 * @typedef {object} Task What one start of the framework is for.
 * @property {boolean} isListing
 * @property {boolean} [isMerging] Whether the start runs no test, and reports on the coverage data of all processes.
 * @property {string[]} [names] The tests that the start may be asked to run. Any test, if this is not set.
 * @property {string[]} listArgs
 *
 * @typedef {{args: string[], env?: Record<string, string>, stdout?: number}} Launch
 * @typedef {Request & Task & {scratch: string}} Context `scratch` is a path for the adapter's own use.
 * @typedef {object} Adapter
 * @property {(context: Context) => Launch} launch How to start the framework.
 * @property {(context: Context) => Event[]} [afterExit] What the framework has left in `scratch`.
 * @property {boolean} [takesAllAtOnce] Whether the framework must know all its tests when it starts.
 * @property {string} [package] The npm package of the framework's program, if the two names differ.
 */

/** The most that a process may grow, in bytes, before a new process takes over. */
const MOST_GROWTH = 2 ** 30;

const { TESTJOBS_FOLDER: folder = "", TESTJOBS_LAUNCHER: launcher } = process.env;

const events = folder && openSync(`${folder}/events`, "a");

/** @returns {Task} */
exports.task = () => parse(readFileSync(`${folder}/task`, "utf8"));

exports.scratch = `${folder}/scratch`;

/** @param {Event} event */
exports.emit = (event) => void writeSync(Number(events), `${stringify(event)}\n`);

/** Gives tests the environment that they have in a plain run. */
exports.hideFromTests = () => {
  for (const name of ["TESTJOBS_FOLDER", "TESTJOBS_LAUNCHER", "PW_TEST_REPORTER"]) delete process.env[name];
  const options = process.env.NODE_OPTIONS?.replace(`--require=${__dirname}/preload.cjs`, "").trim();
  if (options) process.env.NODE_OPTIONS = options;
  else delete process.env.NODE_OPTIONS;
};

/**
 * Yields the real path of each file that the launcher asks for. A file is over when the loop asks for the next.
 * @param {{hasTeardown: boolean, isBroken?: () => boolean}} process_ Whether the process checks anything after its last
 * file, and whether it can run no more files.
 */
exports.requestedFiles = async function* ({ hasTeardown, isBroken }) {
  // Node buffers what a full pipe does not take, and that output would then count as the next file's.
  for (const stream of [process.stdout, process.stderr]) /** @type {any} */ (stream)._handle?.setBlocking?.(true);
  const limit = Math.min(process.constrainedMemory?.() || Infinity, getHeapStatistics().heap_size_limit);
  const [answers, answer] = [openSync(`${folder}/answers`, "r"), Buffer.alloc(1 << 16)];
  let most = Infinity;
  for (let count = 0; ; count++) {
    // The first file loads what all files share. Frameworks keep some of each later file's memory too.
    if (count === 1) most = memoryInUse() + Math.min(MOST_GROWTH, Math.max(limit - memoryInUse(), limit / 4) / 2);
    exports.emit({ ready: { hasTeardown, isSpent: memoryInUse() > most || Boolean(isBroken?.()) } });
    kill(Number(launcher), "SIGUSR2");
    for (let waits = 0, size = 0; !size || answer[size - 1]; waits++) {
      await new Promise((done) => setTimeout(done, waits < 100 ? 1 : 10));
      size += readSync(answers, answer, size, answer.length - size, null);
    }
    const file = answer.toString("utf8", 0, answer.indexOf(0));
    if (!file) return;
    yield file;
  }
};

/** @param {string} path */
exports.real = (path) => {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
};

/** Makes a test of whether this start of the framework may be asked for a file. */
exports.wantedFiles = () => {
  const { names } = exports.task();
  const wanted = new Set(names?.map(exports.real));
  return (/** @type {string} */ path) => !names || wanted.has(exports.real(path));
};

/**
 * Formats a thrown value, which need not be an Error, as its message and then its stack.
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

/**
 * A listing's entry for a test file.
 * @param {string} path
 * @returns {Listed}
 */
exports.listedFile = (path) => ({
  name: require("node:path").relative(".", path),
  bytes: require("node:fs").statSync(path, { throwIfNoEntry: false })?.size,
});

/** @type {(a: Listed, b: Listed) => number} */
exports.byName = (a, b) => (a.name < b.name ? -1 : 1);

exports.NOT_A_TEST = "the project's configuration does not count this file as a test";
