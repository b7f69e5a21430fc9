// Starts Mocha with `hook.cjs`, which chooses the files and reports the results.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

const ARGS = ["--require", path.join(__dirname, "hook.cjs"), "--no-watch"];

/** Whether Mocha finds a file without a `spec` setting. */
const hasDefaultSpec = () => fs.existsSync("test/") && fs.readdirSync("test").some((it) => /\.[cm]?js$/.test(it));

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  // Mocha exits early if it finds no file, so it gets one that defines nothing.
  launch: ({ listArgs, named }) => ({
    args: [...listArgs, ...ARGS, ...(named && !hasDefaultSpec() ? [path.join(__dirname, "report.cjs")] : [])],
  }),
};
