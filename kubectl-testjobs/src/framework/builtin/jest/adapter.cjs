// Reads Jest's own JSON, which leaves the project's reporters in place.
"use strict";
const fs = require("node:fs");
const { COVERAGE_WARNING, real } = require("./report.cjs");

const OWN_FAILURE = /^.*Test suite failed to run.*$/m;

/**
 * @typedef {{fullName: string, status: string, duration?: number, invocations?: number, failureMessages?: string[]}} Test
 * @typedef {{name: string, status: string, message: string, assertionResults: Test[]}} File
 */

/** @param {Test} test */
function status({ status, invocations = 1 }) {
  if (status === "passed") return invocations > 1 ? "flaky" : "passed";
  return ["pending", "todo", "skipped", "disabled"].includes(status) ? "skipped" : "failed";
}

/**
 * A file may be in projects that were not listed. These flags take all words up to the next flag.
 * @param {string[]} listArgs
 */
function projectFlags(listArgs) {
  let flag = "";
  return listArgs.filter((word) => {
    if (word.startsWith("-")) flag = word;
    return /^--(select|ignore)-?projects(=|$)/i.test(flag);
  });
}

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  async list({ listArgs, scratch, start, tell }) {
    await start([...listArgs, "--listTests", "--json"], fs.openSync(scratch, "w"));
    const output = fs.readFileSync(scratch, "utf8");
    // The project's configuration and the package manager may print too.
    const list = output.match(/\[("\/.*")?\]$/gm)?.pop();
    if (!list) return void process.stdout.write(output);
    for (const found of JSON.parse(list)) tell({ found });
    tell({ end: "framework" });
  },

  async run({ listArgs, scratch, start, tell }, file) {
    // When Jest bails, it writes no report.
    const ours = ["--bail=0", "--coverageThreshold={}", "--json", `--outputFile=${scratch}`];
    await start([...projectFlags(listArgs), ...ours, "--runTestsByPath", file]);
    if (!fs.existsSync(scratch)) return;
    /** @type {{testResults: File[], coverageMap?: object}} */
    const { testResults, coverageMap } = JSON.parse(fs.readFileSync(scratch, "utf8"));
    // A file has a result for each project that it is in.
    for (const result of testResults.filter((it) => real(it.name) === file)) {
      for (const test of result.assertionResults) {
        const why = test.status === "todo" ? "todo" : test.failureMessages?.join("\n");
        tell({ case: { name: test.fullName, status: status(test), ms: test.duration, why } });
      }
      const explained = result.assertionResults.some((it) => status(it) === "failed") && !OWN_FAILURE.test(result.message);
      if (result.status === "failed" && !explained) {
        tell({ failure: result.message.replace(OWN_FAILURE, "") });
      }
    }
    if (coverageMap) tell({ warning: COVERAGE_WARNING });
    tell({ end: "framework" });
  },
};
