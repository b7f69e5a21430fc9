// Starts Jest with `sequencer.cjs`. Jest's `--json` report says how the run ended, and leaves the project's reporters in place.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { byName, listedFile } = require("./report.cjs");

/** @typedef {import("./report.cjs").Event} Event */

/**
 * The listing's project flags, since a file may also be in projects that were not listed. Each of these flags takes all
 * words up to the next flag.
 * @param {string[]} listArgs
 */
function projectFlags(listArgs) {
  let flag = "";
  return listArgs.filter((word) => {
    if (word.startsWith("-")) flag = word;
    return /^--(select|ignore)-?projects(=|$)/i.test(flag);
  });
}

/**
 * @param {string} output
 * @returns {Event[]}
 */
function readListing(output) {
  // The project's configuration and the package manager may print other lines.
  const list = output.match(/\[("\/.*")?\]$/gm)?.pop();
  if (!list) return [{ output }];
  const tests = /** @type {string[]} */ (JSON.parse(list)).map(listedFile);
  // Jest's own sequencer puts larger files first, so another order is the project's choice.
  const isOrdered = tests.some((test, at) => at > 0 && Number(test.bytes) > Number(tests[at - 1].bytes));
  return [{ tests: isOrdered ? tests : tests.sort(byName), isOrdered }, { end: true }];
}

/**
 * Finds what fails a run besides its tests.
 * @param {any} report
 * @returns {Event[]}
 */
function readReport({ success, snapshot, numFailedTestSuites }) {
  /** @type {string[]} */
  const obsolete = [...snapshot.filesRemovedList, ...snapshot.uncheckedKeysByFile.map((/** @type {any} */ it) => it.filePath)];
  if (!success && snapshot.failure && obsolete.length) {
    const files = obsolete.map((file) => path.relative(".", file)).join(", ");
    return [{ problem: `Jest found obsolete snapshots in ${files}. Remove them with jest -u` }, { end: true }];
  }
  return [...(success || numFailedTestSuites ? [] : [{ failure: "a reporter has failed the run" }]), { end: true }];
}

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  launch({ isListing, listArgs, scratch }) {
    // Our flags go first, so that a flag at the end of the command cannot take a path as one of its values.
    if (isListing) return { args: ["--listTests", "--json", ...listArgs], stdout: fs.openSync(scratch, "w") };
    const sequencer = `--testSequencer=${path.join(__dirname, "sequencer.cjs")}`;
    const report = ["--testFailureExitCode=0", "--json", `--outputFile=${scratch}`];
    // The pattern matches every file, whatever patterns the command has. The sequencer then chooses among them.
    return { args: [...projectFlags(listArgs), "--bail=0", "--testLocationInResults", sequencer, ...report, "."] };
  },

  afterExit({ isListing, scratch }) {
    if (!fs.existsSync(scratch)) return [];
    const text = fs.readFileSync(scratch, "utf8");
    return isListing ? readListing(text) : readReport(JSON.parse(text));
  },
};
