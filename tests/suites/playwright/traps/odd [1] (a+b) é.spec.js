const { test } = require("@playwright/test");

test("costs $5 (a+b) › [x]", () => {});
