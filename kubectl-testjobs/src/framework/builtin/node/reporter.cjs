// Turns node:test's events into cases.
"use strict";
const path = require("node:path");
const { describe, real, target, tell } = require("./report.cjs");

/** @param {AsyncIterable<{type: string, data: any}>} events */
module.exports = async function* (events) {
  /** @type {string[]} */
  const names = [];
  let said = "";
  let latest = "";
  let unclaimed = "";
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type === "test:stderr") said = (said + data.message).slice(-2000);
    if (type === "test:diagnostic" && /^(Error|Warning): /.test(data.message)) said += `${data.message}\n`;
    if (type === "test:diagnostic" && /^(Error|Warning): .*asynchronous activity/.test(data.message)) unclaimed ||= data.message;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { details, nesting, skip, todo } = data;
    const name = [...names.slice(0, nesting), data.name].join(" > ");
    const isEmpty = !latest.startsWith(`${name} > `);
    const excused = [skip, todo].some((it) => it !== undefined && it !== false);
    const failed = type === "test:fail" && !excused;
    const error = failed ? describe(details.error?.cause ?? details.error) : "";
    latest = name;
    if (nesting === 0 && real(path.resolve(data.name)) === target) {
      // The file stands in for its tests if it has none, or if its process fails.
      const { signal, exitCode } = details.error ?? {};
      const how = signal ? `its process was killed by ${signal}` : `its process exited with code ${exitCode}`;
      const why = signal || exitCode ? (said.match(/^(\w*Error\b|Warning: Test ).*/m)?.[0] ?? how) : error;
      if (failed) unclaimed = "";
      if (failed) tell({ failure: `${why}\n${said}` });
      else tell({ case: { name: path.basename(data.name), status: "skipped", why: "no test ran in it" } });
    } else if (details.type === "suite" && !(excused && isEmpty)) {
      if (failed && details.error?.failureType !== "subtestsFailed") tell({ failure: `${name}: ${error}` });
    } else {
      const why = [skip, todo, todo && "todo", error].find((it) => typeof it === "string");
      const status = failed ? "failed" : excused ? "skipped" : "passed";
      tell({ case: { name, status, ms: details.duration_ms, why } });
    }
  }
  // A file in which a test has failed gets no event of its own.
  if (unclaimed) tell({ failure: unclaimed });
  tell({ end: "framework" });
};
