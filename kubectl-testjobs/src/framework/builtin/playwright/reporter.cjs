// Lists every test, or reports on the selected tests. The tests of set-up and teardown projects run as well, and are
// reported only if they are selected or fail.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { describe, emit, hideFromTests, real, scratch, task } = require("./report.cjs");

/**
 * The name of a test or of a group of tests.
 * @param {any} member
 */
function nameOf(member) {
  const titles = [];
  let node = member;
  for (; node.type !== "file"; node = node.parent) if (node.title) titles.unshift(node.title);
  const project = node.project().name;
  return [...(project ? [`[${project}]`] : []), path.relative(".", real(node.location.file)), ...titles].join(" › ");
}

/**
 * The outermost serial group that holds a test. Playwright has no public name for a group's mode.
 * @param {any} test
 */
function serialGroup(test) {
  let group;
  for (let node = test.parent; node; node = node.parent) if (node._parallelMode === "serial") group = node;
  return group && `${nameOf(group)}:${group.location.line}`;
}

/**
 * A test's line, and its file as Playwright's own reports name it.
 * @param {any} test
 */
function placeOf(test) {
  let file = test;
  while (file.type !== "file") file = file.parent;
  return { line: test.location.file === file.location.file ? test.location.line : undefined, class: file.title };
}

/**
 * @param {any} test
 * @returns {import("./report.cjs").Case}
 */
function resultOf(test) {
  /** @type {{results: {status: string, duration: number, errors: unknown[]}[], annotations: any[]}} */
  const { results, annotations } = test;
  const errors = results.findLast((it) => it.errors.length)?.errors ?? [];
  const common = { ...placeOf(test), name: nameOf(test), ms: results.at(-1)?.duration, why: errors.map(describe).join("\n") };
  const outcome = test.outcome();
  if (outcome === "expected") return { ...common, status: "passed", why: "" };
  if (outcome === "flaky") return { ...common, status: "flaky" };
  if (outcome !== "skipped") return { ...common, status: "failed", why: common.why || "it passed, but was expected to fail" };
  const reason = annotations.find((it) => it.description)?.description;
  return { ...common, status: "skipped", why: test.expectedStatus === "skipped" ? reason : "a test that it follows has failed" };
}

module.exports = class Reporter {
  /** @type {any[]} */
  tests = [];
  /** @type {Set<string>} */
  selected = new Set(task().names);
  /**
   * The last status that was reported for each test.
   * @type {Map<any, string>}
   */
  reported = new Map();
  hasErrors = false;
  failsOnFlaky = false;

  constructor() {
    hideFromTests();
  }

  printsToStdio() {
    return task().isListing;
  }

  /**
   * @param {{projects: {teardown?: string}[], failOnFlakyTests?: boolean}} config
   * @param {any} suite
   */
  onBegin(config, suite) {
    this.tests = suite.allTests();
    this.failsOnFlaky = Boolean(config.failOnFlakyTests) || process.argv.includes("--fail-on-flaky-tests");
    if (!task().isListing) return void (this.tests.length && fs.writeFileSync(scratch, this.tests[0].parent.project().outputDir));
    // Playwright runs a teardown project after the projects that it cleans up for, and never by itself.
    const teardowns = config.projects.flatMap((project) => project.teardown ?? []);
    const listed = this.tests.filter((it) => !teardowns.includes(it.parent.project().name));
    emit({ tests: listed.map((test) => ({ name: nameOf(test), unit: serialGroup(test) })) });
  }

  /** @param {any} test */
  onTestBegin(test) {
    this.reported.delete(test);
    if (this.selected.has(nameOf(test))) emit({ began: nameOf(test) });
  }

  /** @param {string | Buffer} chunk */
  onStdOut(chunk) {
    emit({ output: chunk.toString() });
  }

  /** @param {string | Buffer} chunk */
  onStdErr(chunk) {
    this.onStdOut(chunk);
  }

  /**
   * @param {any} test
   * @param {{retry: number}} result
   */
  onTestEnd(test, { retry }) {
    const willRetry = test.outcome() === "unexpected" && retry < test.retries;
    if (!willRetry) this.report(test);
  }

  /** @param {any} test */
  report(test) {
    const result = resultOf(test);
    if (result.status === "flaky" && this.failsOnFlaky) result.status = "failed";
    if (this.reported.get(test) === result.status) return;
    this.reported.set(test, result.status);
    const isBlocked = result.status === "skipped" && test.expectedStatus !== "skipped";
    if (this.selected.has(result.name)) emit({ result, isBlocked });
    else if (result.status === "failed") emit({ problem: `${result.name} failed: ${result.why}` });
  }

  /** @param {any} error */
  onError(error) {
    this.hasErrors = true;
    const { file, line } = error?.location ?? {};
    // Playwright runs no test if a file does not load.
    if (file && task().isListing) emit({ broken: { file: path.relative(".", real(file)), line, why: describe(error) } });
    emit({ output: `${describe(error)}\n` });
  }

  /** @param {{status: string}} run */
  onEnd({ status }) {
    const hasFailures = this.tests.some((test) => !test.ok() || this.reported.get(test) === "failed");
    // Only a failure explains a test that has not run. After anything else, that test has no result.
    if (hasFailures && !this.hasErrors) this.tests.forEach((test) => this.report(test));
    emit({ end: true });
    // The failures are reported, so that an exit code now means that something else went wrong.
    return status === "failed" && hasFailures && !this.hasErrors ? { status: "passed" } : undefined;
  }
};
