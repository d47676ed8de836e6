// What a pointer or the keyboard rests on: its exact values in a tip, and the series or the links that belong to it.

const tip = /** @type {HTMLElement} */ (document.getElementById("tip"));
/** @type {Element | null} */
let current = null;

/**
 * @param {Element | null} mark
 * @param {{ x: number, y: number }} [pointer]
 */
function show(mark, pointer) {
  current?.classList.remove("current");
  current = mark;
  tip.textContent = mark?.getAttribute("data-tip") ?? "";
  if (!mark) return;
  mark.classList.add("current");
  const box = mark.getBoundingClientRect();
  const { x, y } = pointer ?? { x: box.left + box.width / 2, y: Math.min(box.bottom, box.top + 80) };
  const { clientWidth, clientHeight } = document.documentElement;
  const left = x + 14 + tip.offsetWidth > clientWidth ? x - 14 - tip.offsetWidth : x + 14;
  tip.style.left = `${Math.max(4, left)}px`;
  tip.style.top = `${Math.max(4, Math.min(y + 14, clientHeight - tip.offsetHeight - 4))}px`;
}

/** @param {Element | null} source */
function light(source) {
  for (const dimmed of document.querySelectorAll(".dim")) dimmed.classList.remove("dim");
  const others = `[data-lit]:not([data-lit~="${source?.getAttribute("data-lights")}"])`;
  for (const other of source?.closest("[data-scope]")?.querySelectorAll(others) ?? []) other.classList.add("dim");
}

/**
 * @param {Event} event
 * @param {string} selector
 */
const around = (event, selector) => (event.target instanceof Element ? event.target.closest(selector) : null);

document.addEventListener("pointermove", (event) => show(around(event, "[data-tip]"), event));
document.addEventListener("pointerdown", (event) => show(around(event, "[data-tip]"), event));
document.addEventListener("pointerover", (event) => light(around(event, "[data-lights]") ?? document.querySelector("[data-lights]:focus")));
document.documentElement.addEventListener("pointerleave", () => (show(null), light(null)));
document.addEventListener("focusout", () => (show(null), light(null)));
document.addEventListener("focusin", (event) => {
  light(around(event, "[data-lights]"));
  // The browser first scrolls to what has the focus.
  requestAnimationFrame(() => around(event, ":focus-visible[data-tip]") && show(around(event, "[data-tip]")));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return show(null);
  const chart = around(event, "[data-marks]");
  if (!chart) return;
  const marks = [...chart.querySelectorAll("[data-tip]")];
  const at = current ? marks.indexOf(current) : -1;
  /** @type {Record<string, number>} */
  const moves = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0, End: Infinity };
  const next = marks[Math.max(0, Math.min(moves[event.key], marks.length - 1))];
  if (!next) return;
  event.preventDefault();
  next.scrollIntoView({ block: "nearest" });
  show(next);
});
