module.exports = { timeout: 0, maxFailures: 1, projects: [{ name: "shop" }, { name: "other" }] };
