// Starts the project's command with no test to run. The hook of its coverage tool then adds the data of all processes.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { setTimeout } = require("node:timers/promises");
const { stripVTControlCharacters } = require("node:util");

// The launcher's scripts are in another folder than this one.
const launcher = require("node:module").createRequire(process.argv[1]);
/** @type {import("./coverage.cjs")} */
const { REPORTS } = launcher("./coverage.cjs");
/** @type {import("./marks.cjs")} */
const { print } = launcher("./marks.cjs");
/** @type {import("./start.cjs")} */
const { Start } = launcher("./start.cjs");
/** @type {import("./report.cjs").Adapter} */
const adapter = launcher("./adapter.cjs");

const WAIT_MS = 600_000;
const ABOUT_A_FLOOR = /\b(Jest|ERROR|Error): .*(threshold|Coverage data for).*/g;

/** @param {string} lcov */
function percentOfLines(lcov) {
  const total = (/** @type {RegExp} */ field) => [...lcov.matchAll(field)].reduce((sum, it) => sum + Number(it[1]), 0);
  const [lines, covered] = [total(/^LF:(\d+)/gm), total(/^LH:(\d+)/gm)];
  // The tools round down too.
  return lines ? Math.floor((covered * 1e4) / lines) / 100 : 100;
}

/** @param {import("./report.cjs").Request} request */
module.exports = async (request) => {
  const log = path.join(REPORTS, ".output");
  const start = new Start(request, { isListing: Boolean(adapter.takesAllAtOnce), isMerging: true }, fs.openSync(log, "a"));
  start.answer("");
  const verdicts = [];
  for (let event; (event = await start.next()); ) if (event.judged) verdicts.push(event.judged);
  const output = stripVTControlCharacters(fs.readFileSync(log, "utf8"));
  fs.rmSync(log);
  print(output);
  const isUnder = verdicts.some((it) => it.isUnder);
  const lcov = path.join(REPORTS, "lcov.info");
  // A command that has failed for another reason may have left out a check, such as a `posttest` script.
  if ((start.fault && !isUnder) || !fs.existsSync(lcov)) return print(`${start.fault || "the tool wrote no lcov report"}\n`), 1;
  const result = {
    percent: percentOfLines(fs.readFileSync(lcov, "utf8")),
    floor: [...new Set(verdicts.map((it) => it.floor).filter(Boolean))].join(", ") || null,
    failure: isUnder ? [...new Set(output.match(ABOUT_A_FLOOR) ?? ["coverage is under a threshold"])].join("\n") : null,
    root: process.cwd(),
    send: [process.execPath, path.join(__dirname, "send.cjs"), REPORTS],
  };
  print(`\n[testjobs -] merged ${JSON.stringify(result)}\n`);
  await setTimeout(WAIT_MS);
  return 1;
};
