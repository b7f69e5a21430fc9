// Runs test files one after another in one start of the framework, and gives each file its own result.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { clip, mark, markJson, print } = require("./marks.cjs");
const { real } = require("./report.cjs");
const { Start } = require("./start.cjs");

/** @typedef {import("./report.cjs").Event} Event */

class FileRunner {
  /** Whether something went wrong that is no file's failure. */
  hasFault = false;
  /** Whether a crash has kept the framework from tearing down after files that are over. */
  hasLostTeardown = false;
  /** Whether a start has ended with no coverage data for files that it had run. */
  hasLostCoverage = false;
  /** @type {Start | undefined} */
  #start;
  /** @type {Event["ready"]} */
  #ready;
  /** The files that the current start has run. */
  #ran = new Set();
  /**
   * Why a start failed, until a file is blamed for that.
   * @type {Event[]}
   */
  #startFailures = [];

  /**
   * @param {import("./report.cjs").Request} request
   * @param {string[]} [names] The files that may be asked for, if those are known.
   */
  constructor(request, names) {
    this.request = request;
    this.names = names;
  }

  /** Whether a check that could fail the files so far has yet to run. */
  get isPending() {
    // A command that wraps the framework may have checks of its own, as npm's `posttest` is.
    const isWrapped = this.request.program[0] !== this.request.framework;
    return this.hasFault || isWrapped || Boolean(this.#start?.coverage.measuring) || Boolean(this.#ready?.hasTeardown);
  }

  /** Starts the framework, and waits for its global set-up. */
  async open() {
    this.#start = new Start(this.request, { isListing: false, names: this.names });
    this.#ran.clear();
    const events = await this.#untilReady("before it ran any file");
    const failures = events.filter((it) => it.failure !== undefined);
    if (!this.#startFailures.length) this.#startFailures = failures;
  }

  /** Lets the framework run its global teardown and exit. */
  async close() {
    const start = this.#start;
    if (!start) return;
    start.answer("");
    for (let event; (event = await start.next()); ) {
      if (event.failure !== undefined) this.#fault(event.failure);
      // The first start has run every file, with its own options, and a second would wait for ever.
      if (event.ready && start.signal("SIGTERM")) {
        this.#fault(`the command starts ${this.request.framework} more than once. Make each start a part of the suite`);
      }
    }
    if (start.fault || !start.isWhole) this.#fault(`${this.#howItEnded(start)} after its last file`);
    this.hasFault ||= start.hasProblem;
    this.hasLostCoverage ||= !start.hasSavedCoverage;
    this.#start = this.#ready = undefined;
  }

  /**
   * @param {string} name
   * @param {number} number The file's position among the tests that the log is read for.
   * @returns {Promise<boolean>} Whether the file has failed.
   */
  async run(name, number) {
    const file = real(path.resolve(name));
    // What went wrong while the framework waited is not this file's doing, so `close` reports that.
    if (this.#start && (this.#ready?.isSpent || this.#ran.has(file) || this.#start.hasNews())) {
      await this.close();
      await this.open();
    }
    mark("START", `${number} ${name}`);
    // A start that has failed is repeated here, so that the file's share of the log shows why.
    if (!this.#start) await this.open();
    const began = performance.now();
    const events = [...this.#startFailures.splice(0), ...(await this.#perform(file))];
    return report(events, number, Math.round(performance.now() - began));
  }

  /**
   * @param {string} file
   * @returns {Promise<Event[]>}
   */
  async #perform(file) {
    if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) {
      return [{ failure: `not found: there is no such file in ${process.cwd()}` }];
    }
    if (!this.#start) return [];
    const wasPending = this.isPending && this.#ran.size > 0;
    this.#ran.add(file);
    this.#start.answer(file);
    const events = await this.#untilReady("before the end of the file. Did a test crash, or call process.exit?");
    this.hasLostTeardown ||= wasPending && !this.#start;
    return events;
  }

  /**
   * The events until the framework asks for a file. If it exits instead, the last event is a failure.
   * @param {string} when
   * @returns {Promise<Event[]>}
   */
  async #untilReady(when) {
    const start = /** @type {Start} */ (this.#start);
    /** @type {Event[]} */
    const events = [];
    for (let event; (event = await start.next()); events.push(event)) {
      this.#ready = event.ready;
      if (event.ready) return events;
    }
    this.#start = this.#ready = undefined;
    return [...events, { failure: start.child.pid ? `${this.#howItEnded(start)} ${when}` : start.fault }];
  }

  /** @param {Start} start */
  #howItEnded(start) {
    return start.fault || `${this.request.framework} exited with code 0`;
  }

  /** @param {string} text */
  #fault(text) {
    this.hasFault = true;
    print(`${clip(text)}\n`);
  }
}

/**
 * Writes the marks of a file that is over, and returns whether the file has failed.
 * @param {Event[]} events
 * @param {number} number
 * @param {number} ms
 */
function report(events, number, ms) {
  const firstFailure = events.findIndex((it) => it.case?.status === "failed");
  const skip = events.find((it, at) => firstFailure >= 0 && at > firstFailure && it.atRunTime)?.case;
  // The failure may have caused the skip. Fail the file itself, so that a quarantined case cannot hide another case.
  if (skip) events.push({ failure: `${skip.name} skipped itself after a failure, which may be why` });
  for (const { case: it, failure } of events) {
    if (it) markJson("CASE", { ...it, name: clip(it.name, 1000), class: it.class && clip(it.class, 1000), line: it.line || undefined, why: it.why ? clip(it.why) : undefined });
    else markJson("FAILURE", clip(failure ?? ""));
  }
  mark("END", `${number} ${ms / 1000}s ${events.length}`);
  return firstFailure >= 0 || events.some((it) => !it.case);
}

exports.FileRunner = FileRunner;
