// node:test's own coverage. While tests run, V8 only writes its data. In a merge, Node's runner reports on all of it.
"use strict";
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { REPORTS, judged, saveV8 } = require("./coverage.cjs");
const { emit, scratch } = require("./report.cjs");

const ENABLE = "--experimental-test-coverage";
const TAKES_VALUE = /^--test-(coverage-\w+|reporter(-destination)?)$/;
const DESTINATION = "--test-reporter-destination=";

/**
 * Joins each option that matters here to its value.
 * @param {string[]} options
 */
const joined = (options) =>
  options.flatMap((word, at) => (TAKES_VALUE.test(options[at - 1]) ? [] : TAKES_VALUE.test(word) ? `${word}=${options[at + 1]}` : word));

class Measurement {
  /** @param {string[]} options */
  constructor(options) {
    this.options = joined(options).filter((it) => it !== ENABLE && !it.startsWith("--test-coverage-"));
    this.withPackages = joined(options).some((it) => /^--test-coverage-include=.*node_modules/.test(it));
    // c8 may have chosen the folder, and then reads it too.
    this.folder = process.env.NODE_V8_COVERAGE ??= `${scratch}.v8`;
    fs.mkdirSync(this.folder, { recursive: true });
    emit({ coverage: "measuring" });
  }

  /** Saves the data so far. V8's own files are large, and would fill a worker's scratch folder. */
  collect() {
    const saved = saveV8(this.folder, this.withPackages);
    if (this.folder === `${scratch}.v8`) for (const file of saved) fs.rmSync(file);
  }

  save() {
    this.collect();
    emit({ coverage: "saved" });
  }
}

/** @param {string[]} options The command's options, with those that name the project's reporters. */
function merge(options) {
  /** @param {string} word */
  const redirect = (word) =>
    word.startsWith(DESTINATION) && !/=std(out|err)$/.test(word) ? DESTINATION + path.join(REPORTS, path.basename(word.slice(DESTINATION.length))) : word;
  const words = joined(options).map(redirect);
  const lcov = `${DESTINATION}${REPORTS}/lcov.info`;
  const args = [...words, ...(words.includes(lcov) ? [] : ["--test-reporter=lcov", lcov]), path.join(__dirname, "inject.cjs")];
  const { status } = spawnSync(process.execPath, args, { stdio: "inherit" });
  const floors = Object.fromEntries(words.flatMap((it) => [it.match(/^--test-coverage-(lines|branches|functions)=(.*)/)?.slice(1) ?? []]).filter((it) => it.length));
  const isUnder = Boolean(status) && Object.keys(floors).length > 0 && fs.existsSync(`${scratch}.injected`);
  judged(floors, isUnder);
  if (status) process.exitCode = 1;
}

module.exports = { ENABLE, Measurement, merge };
