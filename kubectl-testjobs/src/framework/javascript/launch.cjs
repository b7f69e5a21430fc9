// launch.cjs REQUEST              lists the tests
//                                 or, if the request is `merge`, merges the run's coverage data
// launch.cjs REQUEST TEST...      runs these tests
// launch.cjs REQUEST COMMAND...   if the request is `resident`: lists the tests, and runs those that the command asks for
"use strict";
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const readline = require("node:readline");
const { FileRunner } = require("./files.cjs");
const { clip, mark, markJson, print } = require("./marks.cjs");
const { Start, deliverCoverage } = require("./start.cjs");
/** @type {import("./report.cjs").Adapter} */
const adapter = require("./adapter.cjs");

/** The exit code which means that nothing went wrong besides the reported test failures. */
const ONLY_FAILURES = 86;

/** Only the pod that merges coverage data has this script. */
const MERGE = "/testjobs-coverage/merge.cjs";

/** @type {import("./report.cjs").Request & {resident?: boolean, merge?: boolean}} */
const request = JSON.parse(process.argv[2]);
const words = process.argv.slice(3);

/** @returns {Promise<string[] | undefined>} The names of the tests, unless the listing has failed. */
async function list() {
  const start = new Start(request, { isListing: true });
  /** @type {Map<string, import("./report.cjs").Listed>} */
  const tests = new Map();
  let isOrdered = false;
  for (let event; (event = await start.next()); ) {
    for (const test of event.tests ?? []) tests.set(test.name, test);
    isOrdered ||= Boolean(event.isOrdered);
    const { file, line, why = "" } = event.broken ?? {};
    if (file) markJson("BROKEN", [file, line || null, clip(why, 500), clip(why)]);
  }
  if (start.fault || !start.isWhole) {
    return void markJson("PROBLEM", start.fault || `${request.framework} ended before it had listed its tests`);
  }
  for (const { name, unit, bytes } of tests.values()) markJson("TESTS", [name, unit ?? null, [""], bytes ?? 0]);
  if (isOrdered) mark("ORDERED", "");
  mark("LISTED", tests.size);
  return [...tests.keys()];
}

/**
 * Runs files until one of them takes the teardown of the earlier files with it.
 * @param {FileRunner} runner
 * @param {string[]} names
 */
async function runFiles(runner, names) {
  let code = 0;
  for (const [at, name] of names.entries()) {
    if (await runner.run(name, at + 1)) code = ONLY_FAILURES;
    if (runner.hasLostTeardown) process.exit(1);
  }
  return code;
}

/** @param {string[]} names */
async function runBatch(names) {
  const runner = new FileRunner(request, names);
  await runner.open();
  const code = await runFiles(runner, names);
  await runner.close();
  if (!runner.hasLostCoverage) deliverCoverage();
  return runner.hasFault ? 1 : code;
}

/**
 * Runs a batch of tests that are smaller than files, in the order that the framework chooses.
 * @param {string[]} names
 */
async function runAllAtOnce(names) {
  const start = new Start(request, { isListing: false, names });
  const numbers = new Map(names.map((name, at) => [name, at + 1]));
  const blocked = new Set();
  let code = 0;
  for (let event; (event = await start.next()); ) {
    if (event.began) mark("START", `${numbers.get(event.began)} ${event.began}`);
    if (!event.result) continue;
    const { name, status, ms, why = "", line } = event.result;
    if (event.result.class) markJson("TITLE", event.result.class);
    if (event.isBlocked) blocked.add(name);
    else blocked.delete(name);
    if (status === "failed") {
      code = ONLY_FAILURES;
      mark("----", "Traceback");
      print(`${clip(why)}\n`);
    }
    mark(status.toUpperCase(), `${numbers.get(name)} ${(ms ?? 0) / 1000}s@${line ?? ""} ${clip(why).trim()}`);
  }
  if (start.fault) print(`${start.fault}\n`);
  if (start.hasSavedCoverage) deliverCoverage();
  // After exit code 1, the other results count only while the failure stands, so a retry cannot leave a test unrun.
  return start.fault || !start.isWhole || start.hasProblem || blocked.size ? 1 : code;
}

/**
 * Keeps one start of the framework for a whole worker. `command` is the part of `worker.sh` that talks to the driver. It
 * writes the names of each assignment to its descriptor 6, and reads the assignment's exit code back.
 * @param {string[]} command
 */
async function serve([program, ...args]) {
  const runner = new FileRunner(request, request.named ? undefined : await list());
  print("[testjobs -] collected\n");
  await runner.open();
  const shell = spawn(program, args, { stdio: [0, 1, 1, 3, 4, "ignore", "pipe"] });
  const exited = once(shell, "exit");
  const channel = /** @type {import("node:net").Socket} */ (shell.stdio.at(6));
  for await (const line of readline.createInterface(channel)) {
    const code = await runFiles(runner, [...new Set(/** @type {string[]} */ (JSON.parse(line)))]);
    channel.write(`${code} ${runner.isPending ? "pending" : "clear"}\n`);
  }
  await runner.close();
  if (!runner.hasLostCoverage) deliverCoverage();
  const [code] = await exited;
  return runner.hasFault ? 1 : (code ?? 1);
}

async function main() {
  mark("BEGIN", request.framework);
  if (request.merge) return require(MERGE)(request);
  if (request.resident) return serve(words);
  if (!words.length) return (await list()) ? 0 : 1;
  return (adapter.takesAllAtOnce ? runAllAtOnce : runBatch)([...new Set(words)]);
}

process.exitCode = 1;
main().then((code) => (process.exitCode = code));
