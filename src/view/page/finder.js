// Narrows a data dictionary to the entries that have every word typed.

const finder = /** @type {HTMLInputElement | null} */ (document.querySelector("[data-finder]"));
const entries = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-findable]")]);
/** @type {string[] | undefined} */
let texts;

/**
 * An entry's diagram has its neighbours' columns, which are not its own words.
 * @param {HTMLElement} entry
 */
function textOf(entry) {
  const own = [...entry.querySelectorAll("h2, :scope > p, td, tbody th, dt, dd")];
  return own.map((part) => part.textContent).join(" ").toLowerCase();
}

function narrow() {
  const words = finder?.value.toLowerCase().split(/\s+/) ?? [];
  const all = (texts ??= entries.map(textOf));
  entries.forEach((entry, at) => (entry.hidden = !words.every((word) => all[at].includes(word))));
  for (const link of document.querySelectorAll("nav a")) {
    link.toggleAttribute("hidden", document.querySelector(link.getAttribute("href") ?? "")?.hasAttribute("hidden"));
  }
  document.querySelector("[data-none-found]")?.toggleAttribute("hidden", entries.some((entry) => !entry.hidden));
}

finder?.addEventListener("input", narrow);

// A link may lead to an entry that is hidden.
document.addEventListener("click", ({ target }) => {
  if (!finder?.value || !(/** @type {Element} */ (target).closest("section a"))) return;
  finder.value = "";
  narrow();
});
