it("is in stock", () => {});
