// Lists test files, or runs each in a process of its own, and writes the marks that `log.rs` reads.
// A process for each file gives each its own exit code and output, and keeps its faults from the others.
"use strict";
const { spawn } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { stripVTControlCharacters } = require("node:util");
const { resolve } = require("./program.cjs");
const { real, tell } = require("./report.cjs");

const ONLY_FAILURES = 86;
const TEXT_CHARS = 3000;
const FOREIGN_FRAME = /\n +at .*(node:internal|node_modules|testjobs-js)\/.*/g;
const TOKEN = randomBytes(4).toString("hex");

const [request, ...files] = process.argv.slice(2);
/** @type {{framework: string, program: string[], listArgs: string[], named: boolean}} */
const { framework, program, listArgs, named } = JSON.parse(request);
/** @type {import("./report.cjs").Adapter} */
const adapter = require("./adapter.cjs");
const command = resolve(framework, program, adapter.package);

/** @type {import("node:child_process").ChildProcess | undefined} */
let child;
/** @type {NodeJS.Signals | undefined} */
let stoppedBy;

/**
 * @param {string} word
 * @param {unknown} value
 */
const mark = (word, value) =>
  new Promise((done) => process.stdout.write(`[testjobs ${TOKEN}] ${word} ${JSON.stringify(value)}\n`, done));

/**
 * By way of bytes, which mends a character that was cut in two.
 * @param {string} text
 */
const clip = (text, most = TEXT_CHARS) =>
  Buffer.from(stripVTControlCharacters(text).replace(FOREIGN_FRAME, "").slice(0, most)).toString();

/** @param {NodeJS.Signals} signal */
const dieOf = (signal) => process.exit(128 + os.constants.signals[signal]);

function makeFolder() {
  try {
    return fs.mkdtempSync(path.join(os.tmpdir(), "testjobs-"));
  } catch {
    // The root file system is read-only, and the frameworks need a temporary folder too.
    process.env.TMPDIR = "/dev/shm";
    return fs.mkdtempSync("/dev/shm/testjobs-");
  }
}

/**
 * Lists, or runs one file. `fault` says how the process ended, unless that was cleanly.
 * @param {string} [file]
 */
async function perform(file, name = "") {
  const folder = makeFolder();
  const report = path.join(folder, "report");
  const env = { ...process.env, TESTJOBS_REPORT: report, TESTJOBS_FILE: file ?? "", TESTJOBS_NAME: name };
  let fault = "";
  /** @type {import("./report.cjs").Task["start"]} */
  const start = (args, stdout = 1) =>
    new Promise((done) => {
      // One pipe for both streams keeps the output between its marks.
      child = spawn(command[0], [...command.slice(1), ...args], { env, stdio: ["ignore", stdout, 1] });
      child.on("error", (error) => {
        fault = `cannot start ${program[0]} in ${process.cwd()}: ${error.message}. Is it installed there? See --workdir`;
        done();
      });
      child.on("exit", (code, signal) => {
        child = undefined;
        // Neither a stop from outside nor a lack of memory is a result of this file.
        if (stoppedBy || signal === "SIGKILL") dieOf(stoppedBy ?? "SIGKILL");
        if (code !== 0) fault = `${framework} ${signal ? `was killed by ${signal}` : `exited with code ${code}`}`;
        done();
      });
    });
  fs.writeFileSync(report, "");
  /** @type {import("./report.cjs").Task} */
  const task = { program, listArgs, named, scratch: path.join(folder, "scratch"), start, tell: (it) => tell(it, report) };
  /** @type {import("./report.cjs").Event[]} */
  const events = [];
  try {
    await (file ? adapter.run(task, file, name) : adapter.list(task));
    for (const line of fs.readFileSync(report, "utf8").split("\n")) if (line) events.push(JSON.parse(line));
  } catch (error) {
    fault ||= `cannot read what ${framework} reported: ${error}`;
  }
  fs.rmSync(folder, { recursive: true, force: true });
  const witnesses = ["framework", ...((file && adapter.witnesses) || [])];
  return { events, fault, whole: witnesses.every((who) => events.some((it) => it.end === who)) };
}

async function list() {
  const { events, fault, whole } = await perform();
  if (fault || !whole) {
    console.log(`\n${fault || `${framework} ended before it had listed its files`}`);
    return 1;
  }
  const paths = events.flatMap(({ found }) => (found ? path.relative(".", found) : []));
  const names = new Set([...paths.sort(), ...events.flatMap(({ test }) => test ?? [])]);
  for (const name of names) await mark("FILE", name);
  await mark("LISTED", names.size);
  return 0;
}

/**
 * @param {string} name
 * @returns {Promise<boolean>} Whether its process ended cleanly.
 */
async function run(name) {
  await mark("START", name);
  const began = process.hrtime.bigint();
  const file = adapter.fileOf?.(name) ?? name;
  const { events, fault, whole } =
    fs.existsSync(file) && fs.statSync(file).isFile()
      ? await perform(real(path.resolve(file)), name)
      : { events: [], fault: `not found: there is no such file in ${process.cwd()}`, whole: false };
  let marks = 0;
  for (const { case: it, failure, warning } of events) {
    if (it) await mark("CASE", { ...it, name: clip(it.name, 1000), why: it.why ? clip(it.why) : undefined });
    if (failure !== undefined) await mark("FAILURE", clip(failure));
    if (warning) await mark("WARNING", warning);
    if (it || failure !== undefined) marks++;
  }
  const ms = Number((process.hrtime.bigint() - began) / 1000000n);
  const failures = events.filter((it) => it.case?.status === "failed").length;
  const usual = framework === "mocha" ? [1, Math.min(failures, 255)] : [1];
  const exited = usual.some((code) => fault === `${framework} exited with code ${code}`) || undefined;
  await mark("END", { marks, whole, fault: fault || undefined, exited, ms, single: adapter.fileOf && true });
  return !fault;
}

async function main() {
  await mark("BEGIN", framework);
  if (!files.length) return list();
  let clean = true;
  for (const name of files) clean = (await run(name)) && clean;
  return clean ? 0 : ONLY_FAILURES;
}

for (const signal of /** @type {const} */ (["SIGTERM", "SIGINT"])) {
  process.on(signal, () => {
    stoppedBy = signal;
    if (!child?.kill(signal)) dieOf(signal);
  });
}
process.exitCode = 1;
main().then((code) => (process.exitCode = code));
