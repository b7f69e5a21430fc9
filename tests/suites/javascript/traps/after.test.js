describe("cart", () => {
  after(() => {
    throw new Error("no database");
  });
  it("adds", () => {});
});
