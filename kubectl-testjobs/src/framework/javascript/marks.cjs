// Writes the marks that `../marks/log.rs` reads.
"use strict";
const { randomBytes } = require("node:crypto");
const { writeSync } = require("node:fs");
const { stripVTControlCharacters } = require("node:util");

const PREFIX = `[testjobs ${randomBytes(4).toString("hex")}] `;
const TEXT_CHARS = 3000;
const FOREIGN_FRAME = /\n +at .*(node:internal|node_modules|testjobs-js)\/.*/g;
const PAUSE = new Int32Array(new SharedArrayBuffer(4));

/**
 * Writes to the log at once. Another process that shares the log's pipe may have made the pipe non-blocking.
 * @param {string} text
 */
function print(text) {
  for (let rest = Buffer.from(text); rest.length; ) {
    try {
      rest = rest.subarray(writeSync(1, rest));
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
      Atomics.wait(PAUSE, 0, 0, 1);
    }
  }
}

/**
 * Shortens text. The round trip through bytes replaces a surrogate pair that was cut in two.
 * @param {string} text
 */
const clip = (text, most = TEXT_CHARS) =>
  Buffer.from(stripVTControlCharacters(text).replace(FOREIGN_FRAME, "").slice(0, most)).toString();

/**
 * Writes a mark whose text is the first line of `text`.
 * @param {string} word
 * @param {string | number} text
 */
const mark = (word, text) => print(`${PREFIX}${word} ${String(text).split(/[\r\n]/, 1)[0]}\n`);

/**
 * @param {string} word
 * @param {unknown} value
 */
const markJson = (word, value) => mark(word, JSON.stringify(value));

module.exports = { print, clip, mark, markJson };
