// One start of the framework: its process, and the events that the process reports.
"use strict";
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { clip, markJson, print } = require("./marks.cjs");
const { resolve } = require("./program.cjs");
/** @type {import("./report.cjs").Adapter} */
const adapter = require("./adapter.cjs");

/** How often events are read when the framework does not wait for an answer. */
const POLL_MS = 50;

/** `../../evidence/coverage.rs` reads these marks. */
const COVERAGE = "[testjobs -] coverage";
const COVERAGE_LINE_BYTES = 2250;

/**
 * The coverage data of each start that has ended, as gzip.
 * @type {Buffer[]}
 */
const coverageData = [];

/** @type {Start | undefined} */
let running;
/** @type {NodeJS.Signals | undefined} */
let stoppedBy;

/** @param {NodeJS.Signals} signal */
const dieOf = (signal) => process.exit(128 + os.constants.signals[signal]);

process.on("SIGUSR2", () => running?.wake());
for (const signal of /** @type {const} */ (["SIGTERM", "SIGINT"])) {
  process.on(signal, () => {
    stoppedBy = signal;
    if (!running?.signal(signal)) dieOf(signal);
    running?.answer("");
  });
}
process.on("exit", () => running?.signal("SIGKILL"));

function makeFolder() {
  try {
    return fs.mkdtempSync(path.join(os.tmpdir(), "testjobs-"));
  } catch {
    // The root file system is read-only. Set TMPDIR, since the frameworks need a temporary folder too.
    process.env.TMPDIR = "/dev/shm";
    return fs.mkdtempSync("/dev/shm/testjobs-");
  }
}

class Start {
  /** How the process ended, unless it exited with code 0. */
  fault = "";
  /** Whether the framework has reached the end of its run. */
  isWhole = false;
  /** Whether the project has a fault that no test has caused. */
  hasProblem = false;
  /** How many tools measure coverage, and how many of them have saved their data. */
  coverage = { measuring: 0, saved: 0 };
  wake = () => {};
  #hasExited = false;
  #folder = makeFolder();
  /** @type {import("./report.cjs").Event[]} */
  #events = [];
  #unread = Buffer.alloc(0);

  /**
   * @param {import("./report.cjs").Request} request
   * @param {Omit<import("./report.cjs").Task, "listArgs">} purpose
   * @param {number} output The descriptor for the framework's output.
   */
  constructor(request, purpose, output = 1) {
    const { framework, program, listArgs } = request;
    this.context = { ...request, ...purpose, scratch: path.join(this.#folder, "scratch") };
    fs.writeFileSync(path.join(this.#folder, "task"), JSON.stringify({ ...purpose, listArgs }));
    fs.writeFileSync(path.join(this.#folder, "answers"), "");
    this.reader = fs.openSync(path.join(this.#folder, "events"), "w+");
    const { command, env } = resolve(framework, program, adapter.package);
    const launch = adapter.launch(this.context);
    this.child = spawn(command[0], [...command.slice(1), ...launch.args], {
      env: { ...env, ...launch.env, TESTJOBS_FOLDER: this.#folder, TESTJOBS_LAUNCHER: String(process.pid) },
      // One pipe for stdout and stderr keeps a file's output between the file's marks.
      stdio: ["ignore", launch.stdout ?? output, output],
      // A process group of its own holds whatever the tests leave running.
      detached: true,
    });
    running = this;
    this.child.on("error", (error) => {
      this.#exited(`cannot start ${program[0]} in ${process.cwd()}: ${error.message}. Is it installed there? See --workdir`);
    });
    this.child.on("exit", (code, signal) => {
      // A stop from outside or an out-of-memory kill is no test's result, so the launcher dies the same way.
      if (stoppedBy || signal === "SIGKILL") dieOf(stoppedBy ?? "SIGKILL");
      this.#exited(code === 0 ? "" : `${framework} ${signal ? `was killed by ${signal}` : `exited with code ${code}`}`);
    });
  }

  /** @param {string} fault */
  #exited(fault) {
    this.signal("SIGKILL");
    [this.fault, this.#hasExited, running] = [fault, true, undefined];
    try {
      this.#read();
      this.#events.push(...(adapter.afterExit?.(this.context) ?? []));
      const saved = `${this.context.scratch}.coverage`;
      if (fs.existsSync(saved)) coverageData.push(fs.readFileSync(saved));
    } catch (error) {
      this.fault ||= `cannot read what ${this.context.framework} reported: ${error}`;
    }
    fs.closeSync(this.reader);
    fs.rmSync(this.#folder, { recursive: true, force: true });
    this.wake();
  }

  #read() {
    const text = Buffer.concat([this.#unread, fs.readFileSync(this.reader)]);
    const whole = text.lastIndexOf("\n") + 1;
    this.#unread = text.subarray(whole);
    for (const line of text.toString("utf8", 0, whole).split("\n")) if (line) this.#events.push(JSON.parse(line));
  }

  /**
   * Signals the framework and all that it has started.
   * @param {NodeJS.Signals} signal
   */
  signal(signal) {
    try {
      return Boolean(this.child.pid) && process.kill(-Number(this.child.pid), signal);
    } catch {
      return false;
    }
  }

  /**
   * Tells a process that is ready which file to run. An empty path tells the process to end its run.
   * @param {string} file
   */
  answer(file) {
    if (this.#hasExited) return;
    fs.appendFileSync(path.join(this.#folder, "answers"), `${file}\0`);
  }

  /** Whether the process has exited or reported something that `next` has not returned yet. */
  hasNews() {
    if (!this.#hasExited) this.#read();
    return this.#hasExited || this.#events.length > 0;
  }

  /** The next event about tests, or undefined once the process has exited. Other events go straight to the log. */
  async next() {
    for (;;) {
      if (!this.#events.length && !this.#hasExited) this.#read();
      const event = this.#events.shift();
      if (!event && this.#hasExited) return undefined;
      if (!event) await this.#pause();
      else if (event.output !== undefined) print(event.output);
      else if (event.warning) markJson("WARNING", event.warning);
      else if (event.coverage) this.#noteCoverage(event.coverage);
      else if (event.end) this.isWhole = true;
      else if (event.problem) this.#report(event.problem);
      else return event;
    }
  }

  /** @param {"measuring" | "saved"} stage */
  #noteCoverage(stage) {
    if (this.context.isListing || this.context.isMerging) return;
    if (stage === "measuring") print(`${COVERAGE} measuring\n`);
    this.coverage[stage]++;
  }

  /** Whether every tool that measures coverage has saved its data. */
  get hasSavedCoverage() {
    return this.coverage.saved >= this.coverage.measuring;
  }

  /** @param {string} problem */
  #report(problem) {
    this.hasProblem = true;
    markJson("PROBLEM", clip(problem));
  }

  async #pause() {
    let timer;
    await new Promise((done) => (timer = setTimeout((this.wake = () => done(undefined)), POLL_MS)));
    clearTimeout(timer);
  }
}

/** Writes the coverage data of all starts to the log, as one piece that arrives whole or not at all. */
function deliverCoverage() {
  if (!coverageData.length) return;
  const data = Buffer.concat(coverageData);
  print(`${COVERAGE} begin\n`);
  for (let at = 0; at < data.length; at += COVERAGE_LINE_BYTES) {
    print(`${COVERAGE} | ${data.toString("base64", at, at + COVERAGE_LINE_BYTES)}\n`);
  }
  print(`${COVERAGE} end\n`);
}

module.exports = { Start, deliverCoverage };
