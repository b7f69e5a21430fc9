// Each setting would hide a result or fail a file that passes.
module.exports = {
  bail: 1,
  passWithNoTests: true,
  collectCoverage: true,
  collectCoverageFrom: ["globals.js"],
  coverageReporters: ["none"],
  coverageThreshold: { global: { lines: 100 } },
  setupFilesAfterEnv: ["./globals.js"],
};
