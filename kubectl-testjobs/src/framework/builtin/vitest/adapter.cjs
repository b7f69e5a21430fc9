// Starts Vitest with `reporter.mjs`, which does the rest.
"use strict";
const path = require("node:path");

const ARGS = ["--run", `--reporter=${path.join(__dirname, "reporter.mjs")}`];

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  list: ({ listArgs, start }) => start([...listArgs, ...ARGS]),

  run({ program, listArgs, start }, file) {
    const readable = program.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"];
    // A file may be in projects that were not listed.
    const projects = listArgs.filter((word, at) => /^--project(=|$)/.test(word) || listArgs[at - 1] === "--project");
    return start([...projects, ...ARGS, ...readable, file]);
  },
};
