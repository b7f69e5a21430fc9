describe("cart", () => {
  it("totals", () => {
    throw new Error("tax is wrong");
  });
  it("runs after a failure", () => {});
});
