const { test } = require("@playwright/test");

const fail = (why) => () => {
  throw new Error(why);
};

test("is in stock", { tag: "@fast" }, () => {});
test("adds", () => void process.stdout.write("no newline"));
test.describe("cart", () => test("adds", fail("tax is wrong")));
test.skip("waits", () => {});
test("exits", () => process.exit(0));
test("crashes", () => process.kill(process.pid, "SIGSEGV"));
test("hangs", () => new Promise((done) => setTimeout(done, 3_600_000)));
test("leaks", async () => {
  setTimeout(() => Promise.reject(new Error("too late")), 50);
  await new Promise((done) => setTimeout(done, 300));
});

test.describe("before", () => {
  test.beforeAll(fail("no database"));
  test("adds", () => {});
});

test.describe("after", () => {
  test.afterAll(fail("no database"));
  test("adds", () => {});
});
