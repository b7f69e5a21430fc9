// Starts Playwright Test with `reporter.cjs`, for any number of its tests.
"use strict";
const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const REPORTER = path.join(__dirname, "reporter.cjs");

/** Playwright matches `--grep` against text in which each title is followed by its tags. */
const TAGS = "( @\\S+)*";

/** Holds the output folder of this pod's first start. Playwright empties its output folder at each start. */
const firstOutput = () => path.join(os.tmpdir(), "testjobs-playwright-output");

/** @param {string} text */
const escape = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\n/g, "\\n");

/** @param {string} name Such as `[chromium] › e2e/cart.spec.ts › cart › adds`. */
function parse(name) {
  const [, project, rest] = /** @type {string[]} */ (name.match(/^(?:\[(.*?)\] › )?(.*)$/s));
  const [file, ...titles] = rest.split(" › ");
  return { project, file, titles };
}

/**
 * The arguments that select these tests.
 * @param {string[]} names
 */
function select(names) {
  const tests = names.map(parse);
  const patterns = tests.map(({ project, file, titles }) => {
    const title = [path.basename(file), ...titles].map(escape).join(`${TAGS} +(› )?`);
    return project === undefined ? title : `^ *${escape(project)} .*${title}`;
  });
  return [
    ...new Set(tests.map(({ file }) => `/^${escape(path.resolve(file))}$/`)),
    `--grep=/(${patterns.join("|")})${TAGS}$/`,
    ...new Set(tests.flatMap(({ project }) => (project === undefined ? [] : `--project=${project}`))),
  ];
}

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  package: "@playwright/test",
  takesAllAtOnce: true,

  launch({ names, listArgs }) {
    if (!names) return { args: [...listArgs, "--list", "--forbid-only", `--reporter=${REPORTER}`] };
    const earlier = fs.existsSync(firstOutput()) ? [fs.readFileSync(firstOutput(), "utf8")] : [];
    const output = earlier.map((folder) => `--output=${path.join(folder, randomBytes(4).toString("hex"))}`);
    // Our reporter prints what the tests print, so that each line lies between its test's marks. The variable adds a
    // reporter, where the flag would replace the project's own.
    return {
      args: [...select(names), ...output, "--workers=1", "--quiet", "--forbid-only", "--max-failures=0"],
      env: { PW_TEST_REPORTER: REPORTER },
    };
  },

  afterExit({ scratch }) {
    if (fs.existsSync(scratch) && !fs.existsSync(firstOutput())) fs.copyFileSync(scratch, firstOutput());
    return [];
  },
};
