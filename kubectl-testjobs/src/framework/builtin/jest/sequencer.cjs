// A test sequencer that hands Jest's files to `runner.cjs`. The `--runner` flag would hide each project's own runner.
"use strict";
const { existsSync } = require("node:fs");
const { hideFromTests, scratch, wantedFiles } = require("./report.cjs");
const Runner = require("./runner.cjs");

/**
 * Ends the process shortly after Jest has written its report. A plain run has its files in child processes, which it
 * ends by force if a test has left a server or a timer open.
 */
function exitSoonAfterReport() {
  const exit = process.exit.bind(process);
  let checks = 0;
  setInterval(() => existsSync(scratch) && ++checks > 2 && exit(), 250).unref();
}

module.exports = class Sequencer {
  /** @param {import("./runner.cjs").Test[]} tests */
  sort(tests) {
    hideFromTests();
    if (!process.argv.some((it) => /^(-i|--run-?in-?band|--detect-?open-?handles)$/i.test(it))) exitSoonAfterReport();
    const isWanted = wantedFiles();
    const wanted = tests.filter((test) => isWanted(test.path));
    new Set(wanted.map((test) => test.context)).forEach(Runner.adopt);
    Runner.totalFiles = tests.length;
    return wanted;
  }

  cacheResults() {}
};
