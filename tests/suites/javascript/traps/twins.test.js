it("adds", () => {
  throw new Error("tax is wrong");
});
it("adds", () => {});
