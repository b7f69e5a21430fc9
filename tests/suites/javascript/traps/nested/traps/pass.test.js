it("has a path that holds another file's", () => {
  throw new Error("the wrong file ran");
});
