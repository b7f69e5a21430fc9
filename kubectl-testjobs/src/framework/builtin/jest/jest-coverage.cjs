// Takes the place of Jest's coverage reporter while tests run, and feeds that reporter the data of all processes in a merge.
"use strict";
const fs = require("node:fs");
const { REPORTS, Istanbul, judged, layers, save, stored, withoutSource } = require("./coverage.cjs");
const { emit, scratch, task } = require("./report.cjs");

/** @typedef {{result: {url: string, functions: unknown}, codeTransformResult?: Record<string, any>}} Script */

/**
 * The records of `coverageProvider: "v8"`. Of transformed code, Jest needs only the length of each line.
 * @param {Script} script
 */
function recordsOf({ result: { url, functions }, codeTransformResult: transform }) {
  const records = [["jest-v8", url, functions]];
  if (!transform?.sourceMapPath || !fs.existsSync(transform.sourceMapPath)) return records;
  const lengths = String(transform.code).split("\n").map((line) => line.length);
  const map = withoutSource(JSON.parse(fs.readFileSync(transform.sourceMapPath, "utf8")));
  return [...records, ["jest-transform", url, { lengths, map, wrapperLength: transform.wrapperLength }]];
}

/** @returns {Script[][]} */
function storedScripts() {
  const transforms = new Map();
  for (const [url, { lengths, map, wrapperLength }] of stored("jest-transform")) {
    if (transforms.has(url)) continue;
    const [sourceMapPath, originalCode] = [`${scratch}.${transforms.size}.map`, fs.readFileSync(url, "utf8")];
    fs.writeFileSync(sourceMapPath, JSON.stringify({ ...map, sourcesContent: map.sources?.length === 1 ? [originalCode] : undefined }));
    const code = lengths.map((/** @type {number} */ length) => ".".repeat(length)).join("\n");
    transforms.set(url, { code, originalCode, sourceMapPath, wrapperLength });
  }
  return layers(stored("jest-v8"), ([url]) => url).map((layer) =>
    layer.map(([url, functions]) => ({ result: { scriptId: "0", url, functions }, codeTransformResult: transforms.get(url) })),
  );
}

/** @param {any} reporter */
function deliver(reporter) {
  const data = new Istanbul();
  emit({ coverage: "measuring" });
  /** @type {(test: unknown, result: {coverage?: Record<string, unknown>, v8Coverage?: Script[]}) => void} */
  reporter.onTestResult = (_, { coverage, v8Coverage }) => (v8Coverage ? save(v8Coverage.flatMap(recordsOf)) : data.add(coverage ?? {}));
  reporter.onRunComplete = () => {
    data.save();
    emit({ coverage: "saved" });
  };
}

/** @param {any} reporter */
function merge(reporter) {
  const { onRunComplete } = reporter;
  /** @this {any} @param {unknown[]} args */
  reporter.onRunComplete = async function (...args) {
    const { coverageReporters = [], coverageThreshold } = this._globalConfig;
    this._globalConfig = { ...this._globalConfig, coverageDirectory: REPORTS, coverageReporters: [...coverageReporters, "lcovonly"] };
    for (const coverage of Istanbul.stored()) this.onTestResult(undefined, { coverage });
    for (const v8Coverage of storedScripts()) this.onTestResult(undefined, { v8Coverage });
    await onRunComplete.apply(this, args);
    const { global, ...byPath } = coverageThreshold ?? {};
    judged({ ...global, ...byPath }, Boolean(this.getLastError()));
  };
}

/** Jest has created its reporters by the time that it calls a runner, so their class is changed. */
module.exports = () => {
  const loaded = Object.values(require.cache).filter((it) => it?.filename?.includes("@jest/reporters/"));
  const Reporter = loaded.map((it) => it?.exports.CoverageReporter).find(Boolean);
  if (!Reporter) throw new Error("cannot find Jest's coverage reporter, which testjobs needs to merge coverage");
  (task().isMerging ? merge : deliver)(Reporter.prototype);
};
