// Lists every test, or reports on the one that was asked for. Those of projects that it depends on run too.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { describe, real, target, tell, testName } = require("./report.cjs");

/** @param {any} test */
function nameOf(test) {
  const titles = [];
  let node = test;
  for (; node.type !== "file"; node = node.parent) if (node.title) titles.unshift(node.title);
  const project = node.project().name;
  return [...(project ? [`[${project}]`] : []), path.relative(".", real(node.location.file)), ...titles].join(" › ");
}

/** @param {any} test */
function report(test) {
  /** @type {{results: {status: string, duration: number, errors: unknown[]}[], annotations: any[]}} */
  const { results, annotations } = test;
  const last = results.at(-1);
  const errors = results.findLast((it) => it.errors.length)?.errors ?? [];
  const common = { name: test.title, ms: last?.duration, why: errors.map(describe).join("\n") };
  const outcome = test.outcome();
  if (outcome === "expected") return tell({ case: { ...common, status: "passed" } });
  if (outcome === "flaky") return tell({ case: { ...common, status: "flaky" } });
  if (outcome === "skipped" && test.expectedStatus === "skipped") {
    return tell({ case: { ...common, status: "skipped", why: annotations.find((it) => it.description)?.description } });
  }
  const why = common.why || (outcome === "skipped" ? "it did not run" : "it passed, but was expected to fail");
  tell({ case: { ...common, status: "failed", why } });
}

module.exports = class Reporter {
  /** @type {any[]} */
  tests = [];

  /**
   * @param {unknown} _config
   * @param {any} suite
   */
  onBegin(_config, suite) {
    this.tests = suite.allTests().filter((/** @type {any} */ test) => !target || nameOf(test) === testName);
    const scratch = path.join(path.dirname(process.env.TESTJOBS_REPORT ?? ""), "scratch");
    if (target && this.tests.length) fs.writeFileSync(scratch, this.tests[0].parent.project().outputDir);
  }

  /** @param {unknown} error */
  onError(error) {
    if (target) tell({ failure: describe(error) });
    else console.log(describe(error));
  }

  onEnd() {
    this.tests.forEach(target ? report : (test) => tell({ test: nameOf(test) }));
    tell({ end: "framework" });
  }
};
