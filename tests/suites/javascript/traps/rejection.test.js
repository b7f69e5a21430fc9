it("leaks", () => void setTimeout(() => Promise.reject(new Error("too late")), 50));
it("is running by then", () => new Promise((done) => setTimeout(done, 300)));
