// serve.cjs OPTION...: runs `node OPTION... FILE` for each file that the launcher asks for.
"use strict";
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { asArgument } = require("./find.cjs");
const { ENABLE, Measurement, merge } = require("./node-coverage.cjs");
const { emit, requestedFiles, scratch, task } = require("./report.cjs");

const given = process.argv.slice(2);
const [isMeasured, { isMerging }] = [given.includes(ENABLE), task()];
const measurement = isMeasured && !isMerging ? new Measurement(given) : undefined;
const options = measurement?.options ?? given;

const TO_LOG = "--test-reporter-destination=stdout";

/** Spells out the project's reporter. With several reporters, Node wants a destination for each. */
function projectsReporter() {
  const words = [...options, ...(process.env.NODE_OPTIONS ?? "").split(" ")];
  const count = (/** @type {string} */ flag) => words.filter((word) => word.split("=")[0] === flag).length;
  const theirs = count("--test-reporter") ? [] : ["--test-reporter=spec"];
  if (!count("--test-reporter-destination")) theirs.push(TO_LOG);
  return theirs;
}

/** @param {string} file */
function run(file) {
  fs.writeFileSync(scratch, "");
  const ours = [`--require=${path.join(__dirname, "witness.cjs")}`, `--test-reporter=${path.join(__dirname, "reporter.cjs")}`, TO_LOG];
  const args = [...options, ...projectsReporter(), ...ours, asArgument(file)];
  const env = { ...process.env, TESTJOBS_FILE: file };
  const { status, signal } = spawnSync(process.execPath, args, { env, stdio: "inherit" });
  if (signal) process.kill(process.pid, signal);
  const notes = fs.readFileSync(scratch, "utf8");
  if (status && !(status === 1 && notes.includes("failed"))) emit({ failure: `node exited with code ${status}` });
  else if (!notes.includes("reported") || !notes.includes("ended")) {
    emit({ failure: "its process exited before the end of the file. Did a test call process.exit?" });
  }
}

async function main() {
  for await (const file of requestedFiles({ hasTeardown: false })) {
    run(file);
    if (measurement?.folder === `${scratch}.v8`) measurement.collect();
  }
  measurement?.save();
  if (isMeasured && isMerging) merge([...options, ...projectsReporter()]);
  emit({ end: true });
}

main();
