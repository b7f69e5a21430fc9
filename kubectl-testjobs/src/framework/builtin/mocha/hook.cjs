// Makes Mocha wait to be asked for each file, and listens to Mocha's runner. A path on the command line would only add
// to the project's `spec`, and a reporter would replace the project's own reporter.
"use strict";
const { existsSync } = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const handles = require("./handles.cjs");
const { loadAll } = require("./load.cjs");
const { NOT_A_TEST, describe, emit, hideFromTests, real, requestedFiles, task } = require("./report.cjs");

const exported = createRequire(real(process.argv[1]))("mocha");
const { prototype } = exported.Mocha ?? exported.default ?? exported;
const { loadFilesAsync, run } = prototype;
const mochasListeners = process.listeners("unhandledRejection");

/** @param {any} suite */
function carryOnAfterFailures(suite) {
  suite.bail(false);
  suite.suites.forEach(carryOnAfterFailures);
}

/**
 * The tests of each file, by the file's real path.
 * @param {any} root
 */
function testsByFile(root) {
  /** @type {Map<string, any[]>} */
  const files = new Map();
  for (const member of [...root.tests, ...root.suites]) {
    const tests = files.get(real(member.file)) ?? [];
    if (member.eachTest) member.eachTest((/** @type {any} */ test) => tests.push(test));
    else tests.push(member);
    if (tests.length) files.set(real(member.file), tests);
  }
  return files;
}

/**
 * Empties the root suite, and returns its tests and suites by the real path of their file.
 * @param {any} root
 */
function takeMembers(root) {
  carryOnAfterFailures(root);
  /** @type {Map<string, any[]>} */
  const files = new Map();
  for (const member of [...root.tests.splice(0), ...root.suites.splice(0)]) {
    files.set(real(member.file), [...(files.get(real(member.file)) ?? []), member]);
  }
  return files;
}

class Session {
  /** @type {Map<string, any[]>} */
  tests = new Map();
  /**
   * The files that do not load, with their errors.
   * @type {Map<string, string>}
   */
  broken = new Map();
  /** @type {Set<string>} */
  ran = new Set();
  /**
   * The tests that have a result in the running file, and whether any has failed. Undefined between files.
   * @type {{seen: Set<any>, hasFailed: boolean} | undefined}
   */
  file;
  /** How many of the failures that Mocha counts are reported. */
  reported = 0;
  /**
   * Events wait for the end of their file, by when its tests have restored a file system that they mocked.
   * @type {import("./report.cjs").Event[]}
   */
  events = [];

  /**
   * @param {any} mocha
   * @param {boolean} isParallel
   */
  constructor(mocha, isParallel) {
    this.mocha = mocha;
    this.isParallel = isParallel;
  }

  /**
   * @param {string[]} files
   * @param {unknown} [defined] A promise to wait for before the files' tests are counted.
   */
  async load(files, defined) {
    const broken = await loadAll(this.mocha, loadFilesAsync, files, this.isParallel);
    await defined;
    for (const [file, error] of broken) this.broken.set(real(file), error);
    for (const [file, tests] of testsByFile(this.mocha.suite)) this.tests.set(file, tests);
  }

  /** @param {string[]} files */
  list(files) {
    const found = files.filter((file) => this.tests.has(real(file)) || this.broken.has(real(file)));
    emit({ tests: found.map((file) => ({ name: path.relative(".", file) })) });
    emit({ end: true });
    process.exit(0);
  }

  /** @param {(failures: number) => void} done */
  start(done) {
    const { mocha } = this;
    mocha.options.dryRun = false;
    const runner = run.call(mocha, (/** @type {number} */ failures) => {
      this.flush();
      handles.release(new Set([...this.tests.keys(), ...this.broken.keys()].filter((file) => !this.ran.has(file))));
      emit({ end: true });
      done(Math.max(failures - this.reported, 0));
    });
    const { runTests, grepTotal } = runner;
    // Mocha would skip a root suite in which no test is selected, and then nobody would ask for files.
    runner.grepTotal = (/** @type {any} */ suite) => grepTotal.call(runner, suite) || Number(suite === mocha.suite);
    // Mocha calls this method for the root suite after the root's `before` hooks.
    runner.runTests = (/** @type {any} */ root, /** @type {() => void} */ next) => {
      runner.runTests = runTests;
      this.serve(runner, root).then(next);
    };
    this.listen(runner);
    process.on("exit", () => this.flush());
    return runner;
  }

  /**
   * @param {any} runner
   * @param {any} root
   */
  async serve(runner, root) {
    const members = takeMembers(root);
    // A root hook can define tests. Mocha gives those to the last file that it loaded, which may not be listed.
    const unlisted = [...members].flatMap(([file, own]) => (this.tests.has(file) ? [] : own));
    const hasTeardown = root._afterAll.length > 0 || this.mocha.hasGlobalTeardownFixtures();
    let isBroken = false;
    for await (const file of requestedFiles({ hasTeardown, isBroken: () => isBroken })) {
      if (!this.tests.has(file) && !this.broken.has(file)) {
        // The user has named a file that is not in the project's `spec`.
        await this.load([file]);
        takeMembers(root).forEach((own, path) => members.set(path, own));
      }
      [this.file, runner._abort, runner.suite] = [{ seen: new Set(), hasFailed: false }, false, root];
      this.ran.add(file);
      const own = [...(members.get(file) ?? []), ...unlisted.splice(0)];
      root.tests = own.filter((it) => !it.suites);
      const total = grepCount(runner, this.tests.get(file) ?? []);
      // Mocha names a suite when a hook of that suite has failed, and then gives up on the rest of that suite.
      let failedSuite = await new Promise((done) => runner.runTests(root, done));
      for (const suite of own.filter((it) => it.suites)) {
        if (!failedSuite && !runner._abort) failedSuite = await new Promise((done) => runner.runSuite(suite, done));
      }
      // An exception that has reached Mocha outside a test may have left anything half done.
      isBroken = Boolean(runner._abort);
      root.tests = [];
      this.endFile(file, total, isBroken);
    }
  }

  /**
   * @param {string} file
   * @param {number} total How many of the file's tests are selected.
   * @param {boolean} isAborted
   */
  endFile(file, total, isAborted) {
    const { seen, hasFailed } = /** @type {NonNullable<Session["file"]>} */ (this.file);
    const tests = this.tests.get(file);
    if (this.broken.has(file) || !tests) this.events.push({ failure: this.broken.get(file) ?? NOT_A_TEST });
    else if (!seen.size) tests.forEach((test) => this.add(test, "skipped", "not selected"));
    // Mocha stops early when a test throws after passing, when a hook fails, or when a test turns bail on again.
    const reached = [...seen].filter((it) => it.type === "test").length;
    if (isAborted || (hasFailed && reached < total)) this.events.push({ failure: "Mocha stopped before its remaining tests" });
    this.file = undefined;
    this.flush();
  }

  flush() {
    this.events.splice(0).forEach(emit);
  }

  /** @type {(test: any, status: import("./report.cjs").Status, why?: string) => void} */
  add(test, status, why) {
    if (status === "failed") this.reported++;
    if (!this.file) return void (status === "failed" && emit({ failure: `${test.fullTitle()}: ${why}` }));
    this.file.seen.add(test.retriedTest?.() ?? test);
    this.file.hasFailed ||= status === "failed";
    // A test that was declared as skipped has no function.
    const atRunTime = this.file.hasFailed && status === "skipped" && Boolean(test.fn);
    this.events.push({ case: { name: test.fullTitle(), class: test.parent?.fullTitle(), status, ms: test.duration, why }, atRunTime });
  }

  /** @param {any} runner */
  listen(runner) {
    runner.on("pass", (/** @type {any} */ test) => this.add(test, test.currentRetry() ? "flaky" : "passed"));
    runner.on("pending", (/** @type {any} */ test) => this.add(test, "skipped"));
    runner.on("fail", (/** @type {any} */ test, /** @type {unknown} */ error) => this.add(test, "failed", describe(error)));
    // Mocha can swallow unhandled rejections. A rejection is not a fault if the project has its own listener.
    const seen = new Set();
    const { ran } = this;
    process.on("unhandledRejection", function ours(error) {
      // A rejection from loading the files cannot be blamed on the file that happens to run first.
      if (seen.has(error) || !ran.size) return;
      seen.add(error);
      const known = [ours, runner.unhandled, ...mochasListeners];
      if (process.listeners("unhandledRejection").every((it) => known.includes(it))) {
        emit({ failure: `unhandled rejection: ${describe(error)}` });
      }
    });
  }
}

/**
 * How many of these tests `--grep` selects.
 * @param {any} runner
 * @param {any[]} tests
 */
const grepCount = (runner, tests) => runner.grepTotal({ eachTest: (/** @type {any} */ visit) => tests.forEach(visit) });

// Mocha's command line loads no file in parallel mode, so `run` loads the files in both modes.
prototype.loadFilesAsync = async () => {};

/**
 * @this {any}
 * @param {(failures: number) => void} done
 */
prototype.run = async function (done) {
  // Restore the methods, since tests may use Mocha themselves.
  Object.assign(prototype, { loadFilesAsync, run });
  hideFromTests();
  const { isListing, names = [] } = task();
  const isParallel = Boolean(this.options.parallel) && this.options.jobs !== 1;
  if (this.options.parallel) this.parallelMode(false);
  // A stray `.only` would skip every other file, and the run would be green.
  this.options.forbidOnly = true;
  const files = [...new Set([...this.files, ...names.filter(existsSync)].map((it) => path.resolve(it)))];
  // With --delay, the files define their tests later, and then call `run`.
  const defined = this.options.delay && new Promise((done) => this.suite.once("run", done));
  const session = new Session(this, isParallel);
  await session.load(files, defined);
  this.options.delay = false;
  if (isListing) session.list(files);
  return session.start(done);
};
