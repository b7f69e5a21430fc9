// Hooks into c8 and nyc, which wrap the framework. Around tests they only deliver their data. In a merge they get the data
// of all processes, and then report and judge as they do in a plain run.
"use strict";
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { REPORTS, Istanbul, judged, restoreV8, saveV8 } = require("./coverage.cjs");
const { emit, real, scratch, task } = require("./report.cjs");

const { isListing, isMerging } = task();
const requireOwn = createRequire(real(process.argv[1]));
const nothing = async () => {};

/** @param {Record<string, any>} options */
const floors = ({ lines, statements, branches, functions }) => ({ lines, statements, branches, functions });

function c8() {
  // The working directory may be read-only, or shared with other pods.
  process.env.NODE_V8_COVERAGE ??= `${scratch}.c8`;
  const check = requireOwn("../lib/commands/check-coverage");
  const { checkCoverages } = check;
  /** @type {(options: any, report: unknown) => Promise<void>} */
  check.checkCoverages = async (options, report) => {
    if (!isMerging) return;
    await checkCoverages(options, report);
    judged(floors(options), Boolean(process.exitCode));
  };
  const command = requireOwn("../lib/commands/report");
  const { outputReport, handler } = command;
  // `c8 report` comes after the tests, as in a `posttest` script.
  let wrapsTests = true;
  command.handler = (/** @type {unknown} */ options) => ((wrapsTests = false), handler(options));
  command.outputReport = async (/** @type {any} */ options) => {
    if (isMerging) {
      if (wrapsTests) restoreV8(options.tempDirectory);
      return outputReport({ ...options, "reports-dir": REPORTS, reporter: [options.reporter, "lcovonly"].flat() });
    }
    if (!wrapsTests || isListing) return;
    // A process that a signal has ended leaves no file.
    if (saveV8(options.tempDirectory, options.excludeNodeModules === false).length > 0) emit({ coverage: "saved" });
  };
  if (!process.argv.some((it) => ["report", "check-coverage"].includes(it))) emit({ coverage: "measuring" });
}

function nyc() {
  if (!process.argv.some((it) => /^(-t|--temp-dir(ectory)?)(=|$)/.test(it))) process.argv.splice(2, 0, `--temp-dir=${scratch}.nyc`);
  const { prototype } = requireOwn("../index.js");
  const { checkCoverage, createTempDirectory, report, writeProcessIndex } = prototype;
  const whileTesting = {
    addAllFiles: nothing,
    checkCoverage: nothing,
    report: nothing,
    /** @this {any} */
    createTempDirectory() {
      emit({ coverage: "measuring" });
      return createTempDirectory.call(this);
    },
    /** nyc calls this method once the wrapped command has ended. @this {any} */
    async writeProcessIndex() {
      if (isListing) return;
      const data = new Istanbul();
      for (const name of await this.coverageFiles()) data.add(await this.coverageFileLoad(name));
      data.save();
      emit({ coverage: "saved" });
    },
  };
  const whileMerging = {
    reportDirectory: () => REPORTS,
    /** @this {any} */
    async writeProcessIndex() {
      await writeProcessIndex.call(this);
      Istanbul.stored().forEach((map, at) => fs.writeFileSync(path.join(this.tempDirectory(), `${at}.json`), JSON.stringify(map)));
      await report.call(Object.assign(Object.create(this), { reporter: ["lcovonly"] }));
    },
    /** @this {any} @param {Record<string, number>} thresholds @param {boolean} perFile */
    async checkCoverage(thresholds, perFile) {
      await checkCoverage.call(this, thresholds, perFile);
      judged(thresholds, Boolean(process.exitCode));
    },
  };
  Object.assign(prototype, isMerging ? whileMerging : whileTesting);
}

module.exports = { c8, nyc };
