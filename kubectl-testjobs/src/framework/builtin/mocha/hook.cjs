// Chooses what Mocha loads, and listens to its runner. A path on the command line would only add to
// the project's `spec`, and a reporter would replace the project's own.
"use strict";
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { describe, real, target, tell } = require("./report.cjs");

const DEFINES_TESTS = /(?<![.\w])x?(describe|context|suite|it|specify|test)(\.\w+)?\s*\(/;

const exported = createRequire(real(process.argv[1]))("mocha");
const { prototype } = exported.Mocha ?? exported.default ?? exported;
const { loadFilesAsync, run } = prototype;
const mochasListeners = process.listeners("unhandledRejection");

/** @param {string} file */
const seemsToHaveTests = (file) => DEFINES_TESTS.test(fs.readFileSync(file, "utf8"));

/** @type {(mocha: any, file: string) => boolean} */
const isAlwaysLoaded = (mocha, file) => [mocha.options.file ?? []].flat().some((it) => path.resolve(it) === file);

/**
 * @param {any} mocha
 * @param {string} file
 * @param {unknown[]} args
 */
function load(mocha, file, args) {
  mocha.files = [file];
  return loadFilesAsync.apply(mocha, args);
}

/**
 * Loads a file for its globals and root hooks, and drops its tests.
 * @param {any} mocha
 * @param {string} file
 * @param {unknown[]} args
 * @returns {Promise<boolean>} Whether it has tests or is broken, and so needs a verdict of its own.
 */
async function loadAside(mocha, file, args) {
  const { suite } = mocha;
  const { exit } = process;
  const lists = [suite.suites, suite.tests, suite._onlySuites, suite._onlyTests];
  const [lengths, total] = [lists.map((it) => it.length), suite.total()];
  process.exit = () => {
    throw new Error("it called process.exit");
  };
  try {
    await load(mocha, file, args);
    // With --delay, the tests come later.
    return suite.total() > total || (mocha.options.delay && seemsToHaveTests(file));
  } catch (error) {
    if (target && isAlwaysLoaded(mocha, file)) throw error;
    console.log(`${file} does not load: ${describe(error).split("\n", 1)[0]}`);
    return true;
  } finally {
    process.exit = exit;
    lists.forEach((it, index) => (it.length = lengths[index]));
  }
}

/**
 * @this {any}
 * @param {unknown[]} args
 */
prototype.loadFilesAsync = async function (...args) {
  // Tests may use Mocha themselves.
  prototype.loadFilesAsync = loadFilesAsync;
  /** @type {string[]} */
  const files = this.files.map((/** @type {string} */ it) => path.resolve(it));
  if (target && !files.some((it) => real(it) === target)) files.push(target);
  for (const file of new Set(files)) {
    this.options.forbidOnly = real(file) === target;
    if (real(file) === target) {
      await load(this, file, args).catch((/** @type {unknown} */ error) => {
        tell({ failure: describe(error) });
        throw error;
      });
    } else if (!target) {
      if (await loadAside(this, file, args)) tell({ found: file });
    } else if (isAlwaysLoaded(this, file) || !seemsToHaveTests(file)) {
      await loadAside(this, file, args);
    }
  }
  if (!target) {
    tell({ end: "framework" });
    process.exit(0);
  }
  this.files = [target];
};

/** @param {any} suite */
function carryOnAfterFailures(suite) {
  suite.bail(false);
  suite.suites.forEach(carryOnAfterFailures);
}

/**
 * @this {any}
 * @param {unknown[]} args
 */
prototype.run = function (...args) {
  prototype.run = run;
  this.options.dryRun = false;
  carryOnAfterFailures(this.suite);
  const runner = run.apply(this, args);
  let cases = 0;
  /** @type {(test: any, status: import("./report.cjs").Status, why?: string) => void} */
  const add = (test, status, why) => {
    cases++;
    tell({ case: { name: test.fullTitle(), status, ms: test.duration, why } });
  };
  runner.on("pass", (/** @type {any} */ test) => add(test, test.currentRetry() ? "flaky" : "passed"));
  runner.on("pending", (/** @type {any} */ test) => add(test, "skipped"));
  runner.on("fail", (/** @type {any} */ test, /** @type {unknown} */ error) => add(test, "failed", describe(error)));
  runner.once("end", () => {
    if (!cases) runner.suite.eachTest((/** @type {any} */ test) => add(test, "skipped", "not selected"));
    // As when a test throws after it has passed.
    if (runner._abort) tell({ failure: "Mocha stopped before its remaining tests" });
    tell({ end: "framework" });
    process.on("uncaughtExceptionMonitor", (error) => tell({ failure: `after its tests: ${describe(error)}` }));
  });
  // Mocha can swallow these. One that the project listens for itself is not a fault.
  const seen = new Set();
  process.on("unhandledRejection", function ours(error) {
    if (seen.has(error)) return;
    seen.add(error);
    const known = [ours, runner.unhandled, ...mochasListeners];
    if (process.listeners("unhandledRejection").every((it) => known.includes(it))) {
      tell({ failure: `unhandled rejection: ${describe(error)}` });
    }
  });
  return runner;
};
