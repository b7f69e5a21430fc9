// send.cjs FOLDER: prints the files of a folder, as `../coverage.rs` describes.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { Readable } = require("node:stream");

/**
 * @param {string} folder
 * @returns {Generator<string | Buffer>}
 */
function* pieces(folder) {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    const file = path.join(folder, entry.name);
    if (entry.isDirectory()) yield* pieces(file);
    else yield* [`${fs.statSync(file).size} ${path.relative(process.argv[2], file)}\n`, fs.readFileSync(file)];
  }
  if (folder === process.argv[2]) yield "end\n";
}

Readable.from(pieces(process.argv[2])).pipe(process.stdout);
