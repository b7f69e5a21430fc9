// A Jest runner that waits to be asked for each file, and runs the file in this process with its project's own runner.
"use strict";
const { pathToFileURL } = require("node:url");
const { NOT_A_TEST, describe, emit, real, requestedFiles } = require("./report.cjs");

const OWN_FAILURE = /^.*Test suite failed to run.*$/m;

/**
 * @typedef {{config: Record<string, any>}} Project
 * @typedef {{path: string, context: Project}} Test
 * @typedef {{fullName: string, status: string, duration?: number, invocations?: number, failureMessages?: string[], ancestorTitles?: string[], location?: {line: number}}} Case
 * @typedef {{testResults: Case[], testExecError?: unknown, failureMessage?: string, numFailingTests: number, leaks?: boolean}} Result
 */

/**
 * Each project's configuration, as it was before `adopt`.
 * @type {Map<Project, Project["config"]>}
 */
const configs = new Map();

/** @param {Case} test */
function status({ status, invocations = 1 }) {
  if (status === "passed") return invocations > 1 ? "flaky" : "passed";
  return ["pending", "todo", "skipped", "disabled"].includes(status) ? "skipped" : "failed";
}

/** @param {Case} test */
const placeOf = ({ location, ancestorTitles }) => ({ line: location?.line, class: ancestorTitles?.length ? undefined : "" });

/** @param {Result} result */
function report({ testResults, testExecError, failureMessage, numFailingTests, leaks }) {
  for (const test of testResults) {
    const why = test.status === "todo" ? "todo" : test.failureMessages?.join("\n");
    emit({ case: { name: test.fullName, status: status(test), ms: test.duration, why, ...placeOf(test) } });
  }
  if (testExecError || (numFailingTests && !testResults.some((it) => status(it) === "failed"))) {
    emit({ failure: failureMessage?.replace(OWN_FAILURE, "") ?? describe(testExecError) });
  } else if (!testResults.length) {
    emit({ failure: "Your test suite must contain at least one test." });
  } else if (leaks) {
    emit({ failure: "Your test suite is leaking memory." });
  }
}

/** @param {string} path */
async function loadClass(path) {
  const exported = (await import(pathToFileURL(path).href)).default;
  return exported.default ?? exported;
}

class Runner {
  /** How many files a plain run has. */
  static totalFiles = 0;
  supportsEventEmitters = true;
  /** @type {Record<string, (args: unknown[]) => unknown>} */
  listeners = {};
  /** @type {Map<Project, any>} */
  runners = new Map();

  /**
   * Makes Jest give a project's files to this runner.
   * @param {Project} project
   */
  static adopt(project) {
    configs.set(project, project.config);
    project.config = { ...project.config, runner: __filename, runnerOptions: undefined };
  }

  /**
   * @param {Record<string, any>} globalConfig
   * @param {unknown} context
   */
  constructor(globalConfig, context) {
    this.globalConfig = globalConfig;
    this.context = context;
  }

  /** @type {(name: string, listener: (args: unknown[]) => unknown) => () => void} */
  on(name, listener) {
    this.listeners[name] = listener;
    return () => {};
  }

  /**
   * @param {Test[]} tests
   * @param {unknown} watcher
   */
  async runTests(tests, watcher) {
    configs.forEach((config, project) => (project.config = config));
    // Jest's default reporter delays what tests write to stdout, which would then count as the next file's.
    Reflect.deleteProperty(process.stdout, "write");
    const { collectCoverage, reporters = [], testResultsProcessor } = this.globalConfig;
    if (collectCoverage) require("./jest-coverage.cjs")();
    const hasTeardown =
      [this.globalConfig, ...configs.values()].some((it) => it.globalTeardown) ||
      reporters.some((/** @type {string[]} */ [name]) => name.includes("/")) ||
      Boolean(testResultsProcessor);
    const { exitCode } = process;
    const paths = tests.map((test) => real(test.path));
    for await (const file of requestedFiles({ hasTeardown })) {
      // A file is one test for each project that includes the file.
      const own = tests.filter((_, at) => paths[at] === file);
      if (!own.length) emit({ failure: NOT_A_TEST });
      for (const test of own) await this.run(test, watcher);
    }
    // Jest sets an exit code when a test logs after its end. A plain run discards that code with the child process.
    const { maxWorkers, runInBand, detectOpenHandles, workerIdleMemoryLimit } = this.globalConfig;
    const hasChildren = (maxWorkers > 1 && Runner.totalFiles > 1) || workerIdleMemoryLimit;
    if (hasChildren && !runInBand && !detectOpenHandles) process.exitCode = exitCode;
  }

  /**
   * @param {Test} test
   * @param {unknown} watcher
   */
  async run(test, watcher) {
    const runner = this.runners.get(test.context) ?? (await this.open(test.context));
    if (runner.supportsEventEmitters) return runner.runTests([test], watcher, { serial: true });
    /** @param {string} name */
    const callback = (name) => (/** @type {unknown[]} */ ...args) => this.pass(`test-file-${name}`, args);
    return runner.runTests([test], watcher, callback("start"), callback("success"), callback("failure"), { serial: true });
  }

  /** @param {Project} project */
  async open(project) {
    const Own = await loadClass(project.config.runner);
    const runner = new Own(this.globalConfig, this.context, project.config.runnerOptions);
    for (const name of runner.supportsEventEmitters ? Object.keys(this.listeners) : []) {
      runner.on(name, (/** @type {unknown[]} */ args) => this.pass(name, args));
    }
    this.runners.set(project, runner);
    return runner;
  }

  /**
   * Reports an event of a project's runner, and passes the event on to Jest's reporters.
   * @param {string} name
   * @param {any[]} args
   */
  async pass(name, args) {
    if (name === "test-file-success") report(args[1]);
    if (name === "test-file-failure") emit({ failure: describe(args[1]) });
    await this.listeners[name](args);
  }
}

module.exports = Runner;
