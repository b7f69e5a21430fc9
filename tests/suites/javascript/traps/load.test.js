it("is never reached", () => {});
throw new Error("a module is missing");
