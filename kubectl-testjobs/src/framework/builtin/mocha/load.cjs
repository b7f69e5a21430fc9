// Loads all of a project's files, as a plain run does, since any of them may set up the others.
"use strict";
const path = require("node:path");
const handles = require("./handles.cjs");
const { describe } = require("./report.cjs");

const HOOKS = ["_beforeAll", "_beforeEach", "_afterEach", "_afterAll"];
const MEMBERS = ["suites", "tests", "_onlySuites", "_onlyTests"];

/**
 * Moves what a file has added to the root suite into a root suite of its own. In Mocha's parallel mode, a file's root
 * hooks apply to that file alone.
 * @param {any} root
 * @param {string} file
 * @param {Record<string, number>} lengths The lengths of the root's lists before the file was loaded.
 */
function isolate(root, file, lengths) {
  const own = Object.assign(root.clone(), { file, parent: root, root: true });
  for (const list of [...HOOKS, "suites", "tests"]) {
    own[list] = root[list].splice(lengths[list]).map((/** @type {any} */ it) => Object.assign(it, { parent: own }));
  }
  root.suites.push(own);
}

/**
 * @param {any} mocha
 * @param {(this: unknown) => Promise<void>} loadFiles Mocha's own way to load `mocha.files`.
 * @param {string[]} files
 * @param {boolean} isParallel
 * @returns {Promise<Map<string, string>>} The files that do not load, with their errors.
 */
exports.loadAll = async (mocha, loadFiles, files, isParallel) => {
  const [{ suite: root }, { exit }, broken] = [mocha, process, new Map()];
  const required = [mocha.options.file ?? []].flat().map((it) => path.resolve(it));
  process.exit = () => {
    throw new Error("it called process.exit while it was loaded");
  };
  for (const file of files) {
    const lengths = Object.fromEntries([...HOOKS, ...MEMBERS].map((list) => [list, root[list].length]));
    mocha.files = [file];
    try {
      await handles.track(file, () => loadFiles.call(mocha));
      if (isParallel && !required.includes(file)) isolate(root, file, lengths);
    } catch (error) {
      console.log(`${file} does not load: ${describe(error).split("\n", 1)[0]}`);
      for (const list of [...HOOKS, ...MEMBERS]) root[list].length = lengths[list];
      // Every file depends on those of `--file`.
      for (const it of required.includes(file) ? files : [file]) if (!broken.has(it)) broken.set(it, describe(error));
    }
  }
  process.exit = exit;
  mocha.files = files;
  // A server that a file has started opens its socket a tick later.
  setImmediate(handles.loaded);
  return broken;
};
