const { defineConfig } = require("@playwright/test");

module.exports = defineConfig({
  testDir: "e2e",
  // A pod that shares its node can take a while to start a browser.
  timeout: 120_000,
  use: {
    // The app is a sidecar, and the containers of a pod share their network.
    baseURL: "http://127.0.0.1:8080",
    trace: "retain-on-failure",
    // With no CHROMIUM, Playwright uses the browser that it installed itself.
    launchOptions: { executablePath: process.env.CHROMIUM },
  },
});
