// Turns node:test's events into cases.
"use strict";
const { appendFileSync } = require("node:fs");
const path = require("node:path");
const { describe, emit, real, scratch } = require("./report.cjs");

const { TESTJOBS_FILE: target } = process.env;

/** @param {AsyncIterable<{type: string, data: any}>} events */
module.exports = async function* (events) {
  /** @type {string[]} */
  const names = [];
  let stderr = "";
  let latest = "";
  let unclaimed = "";
  let hasFailed = false;
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type === "test:stderr") stderr = (stderr + data.message).slice(-2000);
    if (type === "test:diagnostic" && /^(Error|Warning): /.test(data.message)) stderr += `${data.message}\n`;
    if (type === "test:diagnostic" && /^(Error|Warning): .*asynchronous activity/.test(data.message)) unclaimed ||= data.message;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { details, nesting, skip, todo } = data;
    const name = [...names.slice(0, nesting), data.name].join(" > ");
    const isEmpty = !latest.startsWith(`${name} > `);
    const excused = [skip, todo].some((it) => it !== undefined && it !== false);
    const failed = type === "test:fail" && !excused;
    const error = failed ? describe(details.error?.cause ?? details.error) : "";
    latest = name;
    // A suite can fail for a test that has skipped itself and then thrown, which is reported as skipped.
    hasFailed ||= failed && !(details.type === "suite" && details.error?.failureType === "subtestsFailed");
    if (nesting === 0 && real(path.resolve(data.name)) === target) {
      // Node reports the file itself as a test if the file has no tests, or if its process fails.
      const { signal, exitCode } = details.error ?? {};
      const how = signal ? `its process was killed by ${signal}` : `its process exited with code ${exitCode}`;
      const why = signal || exitCode ? (stderr.match(/^(\w*Error\b|Warning: Test ).*/m)?.[0] ?? how) : error;
      if (failed) unclaimed = "";
      if (failed) emit({ failure: `${why}\n${stderr}` });
      else emit({ case: { name: path.basename(data.name), status: "skipped", why: "no test ran in it" } });
    } else if (details.type === "suite" && !(excused && isEmpty)) {
      if (failed && details.error?.failureType !== "subtestsFailed") emit({ failure: `${name}: ${error}` });
    } else {
      const why = [skip, todo, todo && "todo", error].find((it) => typeof it === "string");
      const line = real(String(data.file).replace(/^file:\/\//, "")) === target ? data.line : undefined;
      const status = failed ? "failed" : excused ? "skipped" : "passed";
      // The events do not distinguish `t.skip()` from a declared skip.
      emit({ case: { name, status, ms: details.duration_ms, why, line }, atRunTime: status === "skipped" && !todo });
    }
  }
  // Node reports no event for the file itself once one of its tests has failed.
  if (unclaimed) emit({ failure: unclaimed });
  appendFileSync(scratch, hasFailed ? "reported and failed\n" : "reported\n");
};
