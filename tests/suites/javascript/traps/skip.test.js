it.skip("waits", () => {});
