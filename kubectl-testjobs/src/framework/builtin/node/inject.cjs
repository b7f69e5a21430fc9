// In a merge, the only test file. It leaves the data of all processes where Node's runner looks for its files' data.
"use strict";
require("./coverage.cjs").restoreV8(String(process.env.NODE_V8_COVERAGE));
require("node:fs").writeFileSync(`${require("./report.cjs").scratch}.injected`, "");
// This process's own data would put these scripts in the report.
require("node:v8").stopCoverage();
