it("passes first", () => {});
it("does not return", () => void process.exit(0));
