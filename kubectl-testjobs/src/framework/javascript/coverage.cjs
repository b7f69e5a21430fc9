// Coverage data as records, and how a tool's process hands them to the launcher or gets them for a merge. A record is a
// JSON array about one file, which starts with its kind. No record holds any source text, since records are stored where
// the source is not.
"use strict";
const { createHash } = require("node:crypto");
const { appendFileSync, readFileSync, readdirSync, writeFileSync } = require("node:fs");
const path = require("node:path");
const { gunzipSync, gzipSync } = require("node:zlib");
const { emit, scratch } = require("./report.cjs");

/** `../coverage.rs` describes these folders. */
const DATA = "/testjobs-coverage-data";
const REPORTS = "/testjobs-coverage-reports";

const METRICS = ["lines", "statements", "branches", "functions"];

/** @param {string} text */
const digest = (text) => createHash("sha1").update(text).digest("base64");

/** The digests of the records that this process has saved. */
const saved = new Set();

/** @param {unknown[][]} records */
function save(records) {
  const lines = records.map((it) => `${JSON.stringify(it)}\n`).filter((it) => saved.size < saved.add(digest(it)).size);
  appendFileSync(`${scratch}.coverage`, gzipSync(Buffer.concat(lines.map((it) => Buffer.from(it)))));
}

/**
 * Yields the rest of each stored record of one kind.
 * @param {string} kind
 * @returns {Generator<any[]>}
 */
function* stored(kind) {
  const chunks = readdirSync(DATA).filter((name) => /^\d+$/.test(name));
  const text = gunzipSync(Buffer.concat(chunks.sort().map((name) => readFileSync(path.join(DATA, name)))));
  const opening = `["${kind}",`;
  for (let start = 0, end; (end = text.indexOf(10, start)) >= 0; start = end + 1) {
    if (text.toString("utf8", start, start + opening.length) === opening) yield JSON.parse(text.toString("utf8", start, end)).slice(1);
  }
}

/**
 * Divides items into the fewest lists in which no file occurs twice, as it would not in one process's data.
 * @type {<T>(items: Iterable<T>, fileOf: (item: T) => string) => T[][]}
 */
function layers(items, fileOf) {
  const [counts, all] = [new Map(), /** @type {any[][]} */ ([])];
  for (const item of items) {
    const count = counts.get(fileOf(item)) ?? 0;
    counts.set(fileOf(item), count + 1);
    (all[count] ??= []).push(item);
  }
  return all;
}

/** @param {any} sourceMap */
const withoutSource = (sourceMap) => sourceMap && { ...sourceMap, sourcesContent: undefined };

/** @type {(a: any, b: any) => any} */
const sum = (a, b) => (a === undefined ? b : Array.isArray(a) ? a.map((it, at) => sum(it, b[at])) : a + b);

/** Adds up data in istanbul's format. A file's `shape` is the same in all processes, and only its `hits` differ. */
class Istanbul {
  /** @type {Map<string, any>} */
  shapes = new Map();
  /** @type {Map<string, any[][]>} */
  hits = new Map();

  /** @param {Record<string, any>} map The data by file. */
  add(map) {
    for (const file of Object.values(map)) {
      const { s, f, b, bT, ...rest } = file.data ?? file;
      const shape = { ...rest, inputSourceMap: withoutSource(rest.inputSourceMap) };
      const id = digest(shape.hash ? shape.path + shape.hash : JSON.stringify(shape));
      this.shapes.set(id, shape);
      this.hits.set(id, sum(this.hits.get(id), [s, f, b, bT ?? {}].map(Object.values)));
    }
  }

  save() {
    for (const [kind, all] of Object.entries({ shape: this.shapes, hits: this.hits })) save([...all].map((it) => [kind, ...it]));
  }

  /** The stored data, as one or more maps by file. */
  static stored() {
    const hits = new Map();
    for (const [id, own] of stored("hits")) hits.set(id, sum(hits.get(id), own));
    const files = [...new Map(/** @type {Iterable<[string, any]>} */ (stored("shape")))].map(([id, shape]) => {
      const keys = [shape.statementMap, shape.fnMap, shape.branchMap, shape.branchMap].map(Object.keys);
      /** @type {any[]} */
      const counts = hits.get(id);
      const [s, f, b, bT] = counts.map((own, at) => Object.fromEntries(own.map((/** @type {unknown} */ it, /** @type {number} */ place) => [keys[at][place], it])));
      return { ...shape, s, f, b, ...(counts[3].length ? { bT } : {}) };
    });
    return layers(files, (it) => it.path).map((layer) => Object.fromEntries(layer.map((it) => [it.path, it])));
  }
}

/**
 * Saves the files that `NODE_V8_COVERAGE` has left in a folder.
 * @param {string} folder
 * @param {boolean} withPackages Whether files in `node_modules` count.
 * @returns {string[]} The files that were whole.
 */
function saveV8(folder, withPackages) {
  const whole = [];
  /** @param {{url: string}} script */
  const counts = ({ url }) =>
    /^(file:|\/)/.test(url) && !url.includes(`${__dirname}/`) && (withPackages || !url.includes("/node_modules/"));
  for (const name of readdirSync(folder).filter((it) => it.endsWith(".json"))) {
    const text = readFileSync(path.join(folder, name), "utf8");
    /** @type {{result: any[], "source-map-cache"?: Record<string, any>}} */
    let content;
    try {
      content = JSON.parse(text);
    } catch {
      // A test has killed a child process while that was writing. The tools pass over such a file too.
      continue;
    }
    const [scripts, maps] = [content.result.filter(counts), content["source-map-cache"] ?? {}];
    const mapped = scripts.filter(({ url }) => maps[url]?.data);
    save([
      ...scripts.map(({ url, functions }) => ["v8", url, functions]),
      ...mapped.map(({ url }) => ["map", url, { lineLengths: maps[url].lineLengths, data: withoutSource(maps[url].data) }]),
    ]);
    whole.push(path.join(folder, name));
  }
  return whole;
}

/**
 * Writes the stored data to a folder, as `NODE_V8_COVERAGE` would.
 * @param {string} folder
 */
function restoreV8(folder) {
  const maps = new Map(/** @type {Iterable<[string, unknown]>} */ (stored("map")));
  layers(stored("v8"), ([url]) => url).forEach((layer, at) => {
    const result = layer.map(([url, functions]) => ({ scriptId: "0", url, functions }));
    const cache = Object.fromEntries(layer.flatMap(([url]) => (maps.has(url) ? [[url, maps.get(url)]] : [])));
    writeFileSync(path.join(folder, `coverage-0-${Date.now()}-${at}.json`), JSON.stringify({ result, "source-map-cache": cache }));
  });
}

/**
 * Tells the launcher what a tool has made of the merged data.
 * @param {Record<string, any>} thresholds The floor of each metric, and perhaps those of some paths.
 * @param {boolean} isUnder
 */
function judged(thresholds, isUnder) {
  const floors = METRICS.filter((it) => Number(thresholds[it])).map((it) =>
    thresholds[it] < 0 ? `at most ${-thresholds[it]} uncovered ${it}` : `${it} ${thresholds[it]}%`,
  );
  if (Object.values(thresholds).some((it) => it && typeof it === "object")) floors.push("by path");
  emit({ judged: { floor: floors.join(", "), isUnder } });
}

module.exports = { REPORTS, Istanbul, judged, layers, restoreV8, save, saveV8, stored, withoutSource };
