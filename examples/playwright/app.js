// The shop under test. It charges for shipping on an order of exactly 50, which should be free.
const { createServer } = require("node:http");

const PRICE = 25;

/** @param {number} books */
function page(books) {
  const order = books * PRICE;
  return `<!doctype html><title>Shop</title>
    <form><button name="books" value="${books + 1}">Add a book</button></form>
    <p>Order: <output id="order">${order}</output></p>
    <p>Shipping: <output id="shipping">${order > 50 ? "free" : "4.99"}</output></p>`;
}

createServer((request, response) => {
  console.log(request.method, request.url);
  const books = Number(new URL(request.url ?? "/", "http://shop").searchParams.get("books"));
  response.writeHead(200, { "content-type": "text/html" }).end(page(books));
}).listen(8080);

// A container's first process ignores a signal that it has no handler for.
process.on("SIGTERM", () => process.exit());
