// Search and paging. The page holds every test already, so this only hides and shows rows.

/** @param {string} id @returns {HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const search = /** @type {HTMLInputElement} */ (byId("search"));
const rows = /** @type {HTMLElement[]} */ ([...byId("tests").children]);
const page = Number(byId("tests").dataset.page);

// Each row's text, read when a search first needs it.
/** @type {string[]} */
const texts = [];
// The verdicts to show. None means all.
/** @type {Set<string>} */
const verdicts = new Set();
let limit = page;

/** @param {HTMLElement} row @returns {string} */
function textOf(row) {
  const parts = [...row.querySelectorAll(".name, p span, pre")];
  return parts.map((part) => part.textContent).join("\n").toLowerCase();
}

/** @returns {void} */
function update() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  let found = 0;
  rows.forEach((row, index) => {
    const matches =
      (verdicts.size === 0 || verdicts.has(row.classList[1])) &&
      words.every((word) => (texts[index] ??= textOf(row)).includes(word));
    const hidden = !matches || ++found > limit;
    if (row.hidden !== hidden) row.hidden = hidden;
  });
  byId("more").hidden = found <= limit;
  byId("status").textContent =
    found === 0 ? "No test matches" : `Showing ${Math.min(found, limit)} of ${found}`;
}

/** @returns {void} */
function restart() {
  limit = page;
  update();
}

// Brings up the test that the address names, as a bar of the timeline does.
/** @returns {void} */
function reveal() {
  const row = rows.find((row) => `#${row.id}` === location.hash);
  if (!row) return;
  row.hidden = false;
  if (row instanceof HTMLDetailsElement) row.open = true;
  row.scrollIntoView();
}

for (const button of document.getElementsByTagName("nav")[0].querySelectorAll("button")) {
  button.addEventListener("click", () => {
    if (!verdicts.delete(button.value)) verdicts.add(button.value);
    button.setAttribute("aria-pressed", String(verdicts.has(button.value)));
    restart();
  });
}
byId("more").addEventListener("click", () => {
  limit *= 2;
  update();
});
search.addEventListener("input", restart);
addEventListener("hashchange", reveal);
update();
reveal();
