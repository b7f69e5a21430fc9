// Gives the four frameworks the same words, so that they can share the traps.
if (!globalThis.describe) {
  const { describe, it, before, after } = require("node:test");
  Object.assign(globalThis, { describe, it, before, after });
}
globalThis.before ??= globalThis.beforeAll;
globalThis.after ??= globalThis.afterAll;
