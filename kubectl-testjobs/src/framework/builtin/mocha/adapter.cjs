// Starts Mocha with `hook.cjs`, which does the rest.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

const ARGS = ["--require", path.join(__dirname, "hook.cjs"), "--no-parallel", "--no-watch"];

/** Whether Mocha finds a file with no `spec`. It gives up early if it finds none. */
const hasDefaultSpec = () => fs.existsSync("test/") && fs.readdirSync("test").some((it) => /\.[cm]?js$/.test(it));

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  list: ({ listArgs, start }) => start([...listArgs, ...ARGS]),

  // Mocha looks for files as it did for the listing, since some of them may set up the others.
  run: ({ listArgs, named, start }, file) =>
    start([...listArgs, ...ARGS, ...(named && !hasDefaultSpec() ? [file] : [])]),
};
