// Makes Vitest's coverage provider deliver its data while tests run, and report on the data of all processes in a merge.
"use strict";
const fs = require("node:fs");
const { REPORTS, Istanbul, judged } = require("./coverage.cjs");
const { emit, scratch, task } = require("./report.cjs");

/** @param {any} provider */
function deliver(provider) {
  const generate = provider.generateCoverage.bind(provider);
  emit({ coverage: "measuring" });
  // The files that no test has loaded are added once, by the merge.
  provider.options.cleanOnRerun = true;
  provider.generateCoverage = async () => {
    const [map, data] = [await generate({ allTestsRun: false }), new Istanbul()];
    data.add(map.data);
    data.save();
    emit({ coverage: "saved" });
    return map;
  };
}

/**
 * @param {any} provider
 * @param {(map: unknown, context: unknown) => Promise<void>} report
 */
function merge(provider, report) {
  const { options } = provider;
  Object.assign(options, { reportsDirectory: `${REPORTS}/`, reporter: [...options.reporter, ["lcovonly", {}]] });
  provider.cleanAfterRun = async () => {};
  provider.reportCoverage = async (/** @type {any} */ untested, /** @type {unknown} */ context) => {
    const maps = Istanbul.stored();
    untested.filter((/** @type {string} */ file) => !maps[0]?.[file]);
    for (const map of maps) untested.merge(map);
    const { exitCode } = process;
    process.exitCode = 0;
    await report(untested, context);
    judged(options.thresholds ?? {}, Boolean(process.exitCode));
    process.exitCode ||= exitCode;
  };
}

/** @param {any} provider */
module.exports = (provider) => {
  const { isListing, isMerging } = task();
  const report = provider.reportCoverage.bind(provider);
  // The project's own folder may be shared with other pods, which empty it when they start.
  fs.mkdirSync((provider.coverageFilesDirectory = `${scratch}.vitest`));
  provider.reportCoverage = provider.onTestFailure = async () => {};
  if (isMerging) merge(provider, report);
  else if (isListing) provider.generateCoverage = async () => undefined;
  else deliver(provider);
};
