// Gives the four frameworks the same API, so that they can share the test files.
if (!globalThis.describe) {
  const { describe, it, before, after } = require("node:test");
  Object.assign(globalThis, { describe, it, before, after });
}
globalThis.before ??= globalThis.beforeAll;
globalThis.after ??= globalThis.afterAll;
