// Starts Playwright Test with `reporter.cjs`, for one test of one project.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

const REPORTER = path.join(__dirname, "reporter.cjs");

/** Playwright searches a text that has each title's tags after it. */
const TAGS = "( @\\S+)*";

/** @param {string} text */
const escape = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\n/g, "\\n");

/** @param {string} name Such as `[chromium] › e2e/cart.spec.ts › cart › adds`. */
function parse(name) {
  const [, project, rest] = /** @type {string[]} */ (name.match(/^(?:\[(.*?)\] › )?(.*)$/s));
  const [file, ...titles] = rest.split(" › ");
  return { project, file, titles };
}

/** Playwright empties its output folder as it starts, so a batch's later tests get folders within it. */
let outputDir = "";
let turn = 0;

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  package: "@playwright/test",

  fileOf: (name) => parse(name).file,

  list: ({ listArgs, start }) => start([...listArgs, "--list", "--forbid-only", `--reporter=${REPORTER}`]),

  async run({ scratch, start }, file, name) {
    const { project, titles } = parse(name);
    const title = [path.basename(file), ...titles].map(escape).join(`${TAGS} +(› )?`);
    turn++;
    await start([
      `/^${escape(file)}$/`,
      `--grep=/${title}${TAGS}$/`,
      ...(project === undefined ? [] : [`--project=${project}`]),
      ...(outputDir ? [`--output=${path.join(outputDir, String(turn))}`] : []),
      "--forbid-only",
      "--max-failures=0",
      `--reporter=list,${REPORTER}`,
    ]);
    if (fs.existsSync(scratch)) outputDir ||= fs.readFileSync(scratch, "utf8");
  },
};
