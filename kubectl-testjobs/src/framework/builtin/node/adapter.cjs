// node:test cannot list its files, so this looks for them by its rules.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

const TAKES_GLOBS = parseInt(process.versions.node) > 20;
const TYPESCRIPT_FLAG = /^--experimental-(strip|transform)-types$/;
const TEST = /(^|\/)test\/|(^|\/)(test|test-[^/]+|[^/]+[._-]test)\.\w+$/;

/**
 * @param {string} folder
 * @returns {string[]}
 */
function filesIn(folder) {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(folder, entry.name);
    if (entry.name === "node_modules" || (TAKES_GLOBS && entry.name.startsWith("."))) return [];
    if (entry.isDirectory()) return filesIn(file);
    return fs.statSync(file, { throwIfNoEntry: false })?.isFile() ? [file] : [];
  });
}

/**
 * Node 20 has no globs of its own.
 * @param {string} glob
 */
function toRegExp(glob) {
  /** @type {Record<string, string>} */
  const magic = { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(", "}": ")", ",": "|" };
  return new RegExp(`^${path.normalize(glob).replace(/\*\*\/?|[*?{},.+^$()|\\]/g, (it) => magic[it] ?? `\\${it}`)}$`);
}

/**
 * @param {string} place A file, a folder or a glob.
 * @param {RegExp} source The names of the files that Node can run.
 */
function find(place, source) {
  const kind = fs.statSync(place, { throwIfNoEntry: false });
  if (kind?.isFile()) return [place];
  if (kind) return filesIn(place).filter((file) => source.test(file) && TEST.test(path.relative(".", file)));
  const pattern = toRegExp(path.relative(".", place));
  const files = filesIn(".").filter((file) => pattern.test(file));
  if (!files.length) throw new Error(`no file matches ${place}`);
  return files;
}

/** @type {import("./report.cjs").Adapter} */
module.exports = {
  witnesses: ["file"],

  async list({ program, listArgs, tell }) {
    const builtIn = "typescript" in process.features && process.features.typescript;
    const source = builtIn || program.some((word) => TYPESCRIPT_FLAG.test(word)) ? /\.[cm]?[jt]s$/ : /\.[cm]?js$/;
    for (const found of (listArgs.length ? listArgs : ["."]).flatMap((it) => find(it, source))) tell({ found });
    tell({ end: "framework" });
  },

  run({ program, start }, file) {
    const reporters = ["spec", path.join(__dirname, "reporter.cjs")];
    const relative = `./${path.relative(".", file)}`;
    return start([
      ...(program.includes("--test") ? [] : ["--test"]),
      `--require=${path.join(__dirname, "witness.cjs")}`,
      ...reporters.flatMap((it) => [`--test-reporter=${it}`, "--test-reporter-destination=stdout"]),
      // Braces are expanded even within brackets.
      TAKES_GLOBS ? relative.replace(/[[*?(]/g, "[$&]").replace(/[{}\\]/g, "?") : relative,
    ]);
  },
};
