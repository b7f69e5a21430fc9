// The tests evaluate this script in the page. It lists the elements that miss WCAG 2 level AA: a contrast of 4.5 for
// text, and of 3 for the chart and the borders of controls.
(() => {
  /** @param {string} colour @returns {number} */
  function luminance(colour) {
    const [red, green, blue] = (colour.match(/[\d.]+/g) ?? [])
      .map((channel) => Number(channel) / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }

  /** @param {Element} element @returns {string} */
  function behind(element) {
    const colour = getComputedStyle(element).backgroundColor;
    const parent = element.parentElement;
    return colour === "rgba(0, 0, 0, 0)" && parent ? behind(parent) : colour;
  }

  /** @type {Set<string>} */
  const faint = new Set();
  let checked = 0;

  /** @param {Element} element @param {string} colour @param {number} least @returns {void} */
  function check(element, colour, least) {
    const [a, b] = [colour, behind(element)].map((it) => luminance(it) + 0.05);
    const ratio = Math.max(a / b, b / a);
    checked += 1;
    if (!(ratio >= least)) faint.add(`${element.tagName}: ${colour} on ${behind(element)} is ${ratio}`);
  }

  for (const element of document.querySelectorAll("body :not(script, noscript, title, option)")) {
    const style = getComputedStyle(element);
    if ([...element.childNodes].some((it) => it instanceof Text && it.data.trim())) {
      check(element, style.color, 4.5);
    }
    if (element.matches("path[class]")) check(element, style.fill, 3);
    if (element.matches("input, select, button")) check(element, style.borderTopColor, 3);
    if (element.matches("input")) check(element, getComputedStyle(element, "::placeholder").color, 4.5);
  }
  return { checked, faint: [...faint] };
})();
