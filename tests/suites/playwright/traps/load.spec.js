const { test } = require("@playwright/test");

test("adds", () => {});
throw new Error("a module is missing");
