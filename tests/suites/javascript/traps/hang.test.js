it("passes first", () => {});
it("does not return", () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));
