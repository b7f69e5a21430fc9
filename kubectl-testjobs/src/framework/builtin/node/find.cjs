// node:test cannot list its files, so this script searches for them by the same rules.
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
    const target = fs.statSync(file, { throwIfNoEntry: false });
    // Node 20 follows a link to a folder, and later versions do not.
    if ((TAKES_GLOBS ? entry : target)?.isDirectory()) return filesIn(file);
    return target?.isFile() ? [file] : [];
  });
}

/**
 * Converts a glob, since Node 20 has no glob support.
 * @param {string} glob
 */
function toRegExp(glob) {
  /** @type {Record<string, string>} */
  const magic = { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(", "}": ")", ",": "|", "[!": "[^/", "[^": "[^/" };
  return new RegExp(`^${path.normalize(glob).replace(/\[[!^]|\*\*\/?|[*?{},.+^$()|\\]/g, (it) => magic[it] ?? `\\${it}`)}$`);
}

/**
 * @param {string} place A file, a folder or a glob.
 * @param {RegExp} source Matches the names of the files that Node can run.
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

/**
 * The test files that Node would run with these options and these files, folders or globs.
 * @param {string[]} options
 * @param {string[]} places
 */
exports.findTests = (options, places) => {
  const builtIn = "typescript" in process.features && process.features.typescript;
  const source = builtIn || options.some((word) => TYPESCRIPT_FLAG.test(word)) ? /\.[cm]?[jt]s$/ : /\.[cm]?js$/;
  return (places.length ? places : ["."]).flatMap((it) => find(it, source));
};

/**
 * An argument that Node matches with this file alone.
 * @param {string} file
 */
exports.asArgument = (file) => {
  const relative = `./${path.relative(".", file)}`;
  // Node expands braces even inside brackets, so `?` has to match them.
  return TAKES_GLOBS ? relative.replace(/[[*?(]/g, "[$&]").replace(/[{}\\]/g, "?") : relative;
};
