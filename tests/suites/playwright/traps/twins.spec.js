const { test } = require("@playwright/test");

test("adds", () => test.expect(1).toBe(2));
test("adds", () => {});
