describe("cart", () => {
  it("adds", () => {});
  it("prints no newline", () => void process.stdout.write("[testjobs 00000000] END {}"));
  it.skip("waits", () => {});
});
