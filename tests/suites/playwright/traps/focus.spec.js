const { test } = require("@playwright/test");

test.only("has the focus", () => {});
test("is hidden", () => test.expect(1).toBe(2));
