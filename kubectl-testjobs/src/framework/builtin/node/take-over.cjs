// Runs in place of `node --test`, which has by now told its options from its paths. Node starts its own runner as soon as
// this script returns, so another process does the work.
"use strict";
const { spawnSync } = require("node:child_process");
const path = require("node:path");
const { findTests } = require("./find.cjs");
const { byName, emit, hideFromTests, listedFile, task } = require("./report.cjs");

const { isListing, listArgs } = task();
if (isListing) {
  // The adapter's `--test` counts as a path if the command is a script that ends in paths.
  const places = [...process.argv.slice(1).filter((it) => it !== "--test"), ...listArgs];
  emit({ tests: findTests(process.execArgv, places).map(listedFile).sort(byName) });
  emit({ end: true });
  process.exit(0);
}

const { TESTJOBS_FOLDER, TESTJOBS_LAUNCHER } = process.env;
hideFromTests();
const env = { ...process.env, TESTJOBS_FOLDER, TESTJOBS_LAUNCHER };
const serve = [path.join(__dirname, "serve.cjs"), ...process.execArgv];
const { status, signal } = spawnSync(process.execPath, serve, { env, stdio: "inherit" });
if (signal) process.kill(process.pid, signal);
process.exit(status ?? 1);
