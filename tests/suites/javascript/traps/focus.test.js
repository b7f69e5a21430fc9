it.only("has the focus", () => {});
it("is hidden", () => {
  throw new Error("tax is wrong");
});
