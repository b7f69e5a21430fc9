it("passes first", () => {});
it("does not return", () => void process.kill(process.pid, "SIGSEGV"));
