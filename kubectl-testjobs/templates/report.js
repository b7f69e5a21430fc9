// Search, filters, paging and links to rows. Most rows of a large run arrive as the text of a noscript element, in
// which all user content is escaped. A row becomes an element when it is first shown.

/**
 * @typedef {object} Row
 * @property {string} id
 * @property {string[]} classes The row's CSS classes, which the filter buttons match.
 * @property {string | undefined} part
 * @property {string | undefined} kind
 * @property {string} html
 * @property {HTMLElement} [element]
 * @property {string} [text] The row's text in lower case, cached by the first search.
 */

/** @param {string} id @returns {HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const START = /<\w+ id="(.+?)" class="test (.+?)"(?: data-part="(\d+)")?(?: data-kind="(\d+)")?/;
/** @type {Record<string, string>} */
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };

/** @param {string} html @param {HTMLElement} [element] @returns {Row} */
function read(html, element) {
  const [, id, classes, part, kind] = /** @type {RegExpExecArray} */ (START.exec(html));
  return { id, classes: classes.split(" "), part, kind, html, element };
}

const list = byId("tests");
const search = /** @type {HTMLInputElement} */ (byId("search"));
const part = /** @type {HTMLSelectElement | null} */ (document.getElementById("part"));
/** @type {HTMLButtonElement[]} */
const toggles = [...byId("filters").querySelectorAll("button")].filter((it) => it.value);
const page = Number(list.dataset.page);
const rows = [
  .../** @type {HTMLElement[]} */ ([...list.children]).map((it) => read(it.outerHTML, it)),
  ...(byId("later").textContent ?? "").split("<!" + "---->").slice(0, -1).map((it) => read(it)),
];
byId("later").remove();

let limit = page;
/** @type {string | undefined} The kind of failure to list. */
let kind;
/** @type {Row | undefined} The row that a link led to. This row is shown however far down the list it is. */
let linked;

/**
 * The user content of a row, without the page's own labels.
 * @param {Row} row
 * @returns {string}
 */
function textOf(row) {
  return row.html
    .replace(/<(a|b|code|em|strong|time)\b[^<]*<\/\1>|<[^>]*>/g, "\n")
    .replace(/&(?:#(\d+)|(\w+));/g, (_, code, name) => ENTITIES[name] ?? String.fromCharCode(code));
}

/** @param {Row} row @param {string[]} words @returns {HTMLElement} */
function elementOf(row, words) {
  if (!row.element) {
    const holder = document.createElement("template");
    holder.innerHTML = row.html;
    row.element = /** @type {HTMLElement} */ (holder.content.firstElementChild);
  }
  // Show the matching line if the search matched something other than the row's name.
  const name = /** @type {HTMLElement} */ (row.element.querySelector(".name"));
  name.querySelector("mark")?.remove();
  const unseen = words.filter((word) => !name.textContent?.toLowerCase().includes(word));
  if (unseen.length > 0) {
    const lines = textOf(row).split("\n");
    /** @param {string} line @returns {number} */
    const hits = (line) => unseen.filter((word) => line.toLowerCase().includes(word)).length;
    const best = lines.reduce((best, line) => (hits(line) > hits(best) ? line : best), "");
    if (best) name.appendChild(document.createElement("mark")).textContent = best.trim().slice(0, 300);
  }
  return row.element;
}

/** @param {HTMLElement} button @returns {boolean} */
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";

/** @returns {Row[]} The rows that the filters match. */
function update() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const classes = toggles.filter(isPressed).map((button) => button.value);
  const found = rows.filter(
    (row) =>
      (classes.length === 0 || classes.some((name) => row.classes.includes(name))) &&
      (!part?.value || row.part === part.value) &&
      (!kind || row.kind === kind) &&
      words.every((word) => (row.text ??= textOf(row).toLowerCase()).includes(word)),
  );
  const shown = found.slice(0, limit);
  if (linked && found.includes(linked) && !shown.includes(linked)) shown.unshift(linked);
  const which = kind ? " with the same failure" : "";
  byId("status").textContent =
    found.length === 0 ? "No test matches" : `Showing ${shown.length} of ${found.length}${which}`;
  const elements = document.createDocumentFragment();
  for (const row of shown) elements.append(elementOf(row, words));
  list.replaceChildren(elements);
  byId("more").hidden = found.length <= limit;
  byId("clear").toggleAttribute("disabled", !(kind || part?.value || words.length || classes.length));
  history.replaceState({ text: search.value, part: part?.value, classes, kind, limit }, "");
  return found;
}

/**
 * Sets all filters, as `update` has saved them for the browser's Back button.
 * @param {{text?: string, part?: string, classes?: string[], kind?: string, limit?: number} | null} state
 * @returns {void}
 */
function setFilters(state) {
  [search.value, kind, limit] = [state?.text ?? "", state?.kind, state?.limit ?? page];
  if (part) part.value = state?.part ?? "";
  for (const button of toggles) button.setAttribute("aria-pressed", String(state?.classes?.includes(button.value) ?? false));
}

/** @returns {void} */
function restart() {
  const top = () => byId("filters").getBoundingClientRect().top;
  const before = top();
  [limit, linked] = [page, undefined];
  update();
  // The list is shown from its start, and the filters stay under the pointer.
  if (byId("all").getBoundingClientRect().top < 0) byId("all").scrollIntoView();
  scrollBy(0, top() - before);
}

/**
 * Clears all filters. If `only` is given, lists only that kind of failure.
 * @param {string} [only]
 * @returns {void}
 */
function clear(only) {
  setFilters({ kind: only });
  restart();
  search.focus({ preventScroll: true });
  byId("all").scrollIntoView();
}

/** @param {Element | null | undefined} row @returns {void} */
function focus(row) {
  (row?.querySelector("summary") ?? row?.querySelector("a"))?.focus({ preventScroll: true });
}

/**
 * Shows and focuses the row that a URL fragment names.
 * @param {string} fragment
 * @returns {void}
 */
function reveal(fragment) {
  if (!fragment.startsWith("#t-")) return;
  linked?.element?.classList.remove("linked");
  linked = rows.find((row) => row.id === fragment.slice(1));
  if (!update().some((row) => row === linked) && linked) {
    setFilters(null);
    update();
  }
  const element = linked?.element;
  if (!element) byId("status").textContent = "The linked test is not in this run";
  if (element instanceof HTMLDetailsElement) element.open = true;
  element?.classList.add("linked");
  (element ?? byId("all")).scrollIntoView();
  focus(element);
}

for (const button of toggles) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", String(!isPressed(button)));
    restart();
  });
}
for (const button of document.querySelectorAll(".kind button")) {
  button.addEventListener("click", () => clear(button.getAttribute("value") ?? undefined));
}
byId("clear").addEventListener("click", () => clear());
byId("more").addEventListener("click", () => {
  const last = list.lastElementChild;
  limit *= 2;
  update();
  focus(last?.nextElementSibling);
});
search.addEventListener("input", restart);
part?.addEventListener("change", restart);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
// Handle links to rows here. The browser would look for a row that may not be an element yet, and would move the focus.
addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest('[href^="#t-"]')?.getAttribute("href");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link !== location.hash) history.pushState(null, "", link);
  reveal(link);
});
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("popstate", (event) => {
  if (!event.state) return;
  setFilters(event.state);
  update();
});
addEventListener("load", () => reveal(location.hash));
for (const control of document.querySelectorAll(".scripted")) control.removeAttribute("hidden");
setFilters(history.state);
update();
