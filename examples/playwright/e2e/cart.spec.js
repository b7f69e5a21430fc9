const { expect, test } = require("@playwright/test");

test("adds a book", async ({ page }) => {
  await page.goto("/");
  await page.getByRole("button", { name: "Add a book" }).click();
  await expect(page.locator("#order")).toHaveText("25");
});

test("ships for free from 50", async ({ page }) => {
  await page.goto("/?books=1");
  await page.getByRole("button", { name: "Add a book" }).click();
  await expect(page.locator("#shipping")).toHaveText("free");
});
