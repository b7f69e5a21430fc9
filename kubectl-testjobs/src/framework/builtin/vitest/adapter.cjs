// Starts Vitest with `reporter.mjs`, which does the rest.
"use strict";
const path = require("node:path");

const ARGS = ["--run", `--reporter=${path.join(__dirname, "reporter.mjs")}`];

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  list: ({ listArgs, start }) => start([...listArgs, ...ARGS]),

  run({ program, start }, file) {
    const readable = program.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"];
    return start([...ARGS, ...readable, file]);
  },
};
