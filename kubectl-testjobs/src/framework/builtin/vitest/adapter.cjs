// Starts Vitest with `reporter.mjs`, which chooses the files and reports the results.
"use strict";
const path = require("node:path");

const ARGS = ["--run", `--reporter=${path.join(__dirname, "reporter.mjs")}`];

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  launch({ isListing, listArgs }) {
    // A run gets the listing's projects, since a file may also be in projects that were not listed.
    const projects = listArgs.filter((word, at) => /^--project(=|$)/.test(word) || listArgs[at - 1] === "--project");
    return { args: [...(isListing ? listArgs : projects), ...ARGS] };
  },
};
