// node:test cannot list its files, so this script searches for them by the same rules.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

const TAKES_GLOBS = parseInt(process.versions.node) > 20;
const TYPESCRIPT_FLAG = /^--experimental-(strip|transform)-types$/;
/** The rest of a test file's name, beside `test` and its separator. */
const REST = TAKES_GLOBS ? "[^/]*" : "[^/]+";
const TEST = new RegExp(`(^|/)test/|(^|/)(test|test-${REST}|${REST}[._-]test)\\.\\w+$`);

/**
 * Since Node 22, this function is what `node --test` itself expands globs with.
 * @type {((glob: string, options: {exclude: (name: string) => boolean}) => string[]) | undefined}
 */
const globSync = Reflect.get(fs, "globSync");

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
 * Converts a glob for a Node that has no `globSync`.
 * @param {string} glob
 */
function toRegExp(glob) {
  /** @type {Record<string, string>} */
  const magic = { "**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(", "}": ")", ",": "|", "[!": "[^/", "[^": "[^/" };
  return new RegExp(`^${path.normalize(glob).replace(/\[[!^]|\*\*\/?|[*?{},.+^$()|\\]/g, (it) => magic[it] ?? `\\${it}`)}$`);
}

/** @param {string} glob */
function expand(glob) {
  if (globSync) {
    const matches = globSync(glob, { exclude: (name) => name === "node_modules" });
    return matches.filter((file) => !fs.statSync(file, { throwIfNoEntry: false })?.isDirectory());
  }
  const pattern = toRegExp(path.relative(".", glob));
  return filesIn(".").filter((file) => pattern.test(file));
}

/**
 * @param {string} place A file, a folder or a glob.
 * @param {RegExp} source Matches the names of the files that Node can run.
 */
function find(place, source) {
  const kind = fs.statSync(place, { throwIfNoEntry: false });
  if (kind?.isFile()) return [place];
  if (kind) return filesIn(place).filter((file) => source.test(file) && TEST.test(path.relative(".", file)));
  const files = expand(place);
  // Node 20 fails for any place that is missing. Later versions run what the other places have.
  if (!files.length && !TAKES_GLOBS) throw new Error(`no file matches ${place}`);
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
  const files = (places.length ? places : ["."]).flatMap((it) => find(it, source));
  if (!files.length && !places.every((it) => fs.existsSync(it))) throw new Error(`no file matches ${places.join(" or ")}`);
  return files;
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
