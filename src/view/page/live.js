// Keeps the dashboard fresh. It asks for nothing while it is hidden or paused.

const REST_MS = 2000;
const FOCUSABLE = "[tabindex], a";
const panels = /** @type {HTMLElement} */ (document.getElementById("panels"));
const state = /** @type {HTMLElement} */ (document.getElementById("state"));
const pause = /** @type {HTMLElement} */ (document.getElementById("pause"));
const address = new URLSearchParams(location.search);
/** @type {Map<string, string>} Each panel as it came, by its id. */
const drawn = new Map();
let isPolling = false;
let shownAt = "";

const isPaused = () => pause.ariaPressed === "true";

/**
 * A panel that has not changed is left alone. One that has keeps its focus and its scrolling.
 * @param {Element} fresh
 */
function place(fresh) {
  const old = document.getElementById(fresh.id);
  if (drawn.get(fresh.id) === fresh.outerHTML) return;
  drawn.set(fresh.id, fresh.outerHTML);
  if (!old) return panels.append(fresh);
  const before = [...old.querySelectorAll(FOCUSABLE)].map((it) => ({ had: it === document.activeElement, left: it.scrollLeft }));
  old.replaceWith(fresh);
  fresh.querySelectorAll(FOCUSABLE).forEach((part, at) => {
    part.scrollLeft = before[at]?.left ?? 0;
    if (before[at]?.had) /** @type {HTMLElement} */ (part).focus({ preventScroll: true });
  });
}

async function refresh() {
  try {
    const response = await fetch(`panels?${address}`);
    if (!response.ok) throw new Error(await response.text());
    const template = document.createElement("template");
    // The server made this markup, and has escaped every value in it.
    template.innerHTML = await response.text();
    if (isPaused()) return;
    [...template.content.children].forEach(place);
    shownAt = new Date().toLocaleTimeString();
    panels.classList.remove("stale");
    state.textContent = `Updated at ${shownAt}.`;
  } catch (error) {
    const cause = error instanceof TypeError ? "mssql-mcp dashboard does not answer." : /** @type {Error} */ (error).message;
    panels.classList.add("stale");
    state.textContent = shownAt ? `${cause} These figures are from ${shownAt}.` : cause;
  }
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  while (!document.hidden && !isPaused()) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, REST_MS));
  }
  isPolling = false;
}

pause.addEventListener("click", () => {
  pause.ariaPressed = String(!isPaused());
  state.textContent = isPaused() ? `Paused. These figures are from ${shownAt}.` : "Taking samples…";
  poll();
});

// A link to another connection has no token of its own.
panels.addEventListener("click", (event) => {
  if (!(event.target instanceof HTMLAnchorElement)) return;
  event.preventDefault();
  location.search = `${event.target.search}&token=${address.get("token")}`;
});

document.addEventListener("visibilitychange", poll);
poll();
