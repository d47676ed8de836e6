// Zooms and drags a drawing. Its window scrolls as any other does, by keys, wheel or touch.

const STEP = 1.25;
/** A drawing opens no smaller than this, at which its text can still be read. */
const LEGIBLE = 0.75;
const MARGINS = 24;
/** These do not shrink with the drawing. */
const BORDERS = 6;

class PanZoom extends HTMLElement {
  scale = 1;

  get frame() {
    return /** @type {HTMLElement} */ (this.querySelector(".window"));
  }

  get drawing() {
    return /** @type {HTMLElement} */ (this.querySelector(".drawing"));
  }

  connectedCallback() {
    const { frame } = this;
    // It has no size while it is folded away.
    const watcher = new IntersectionObserver(([{ isIntersecting }]) => {
      if (!isIntersecting) return;
      watcher.disconnect();
      const whole = this.fitting();
      this.zoom(whole >= LEGIBLE ? whole : Math.max(LEGIBLE, this.fittingAcross()), 0, 0);
      const first = /** @type {HTMLElement} */ (this.querySelector("[tabindex][data-tip]"));
      frame.scrollTo(first.offsetLeft * this.scale - frame.clientWidth / 4, first.offsetTop * this.scale - frame.clientHeight / 3);
    });
    watcher.observe(this);
    this.addEventListener("click", ({ target }) => this.act(/** @type {Element} */ (target).closest("button")?.name));
    frame.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey) this.act({ "+": "in", "=": "in", "-": "out", 0: "fit" }[event.key]);
    });
    frame.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    frame.addEventListener("mousedown", (event) => this.drag(event));
  }

  /**
   * A press on a scroll bar is left to the browser.
   * @param {MouseEvent} start
   */
  drag(start) {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.frame;
    const { left, top } = this.frame.getBoundingClientRect();
    if (start.button !== 0 || start.x > left + clientWidth || start.y > top + clientHeight) return;
    /** @param {MouseEvent} event */
    const follow = (event) => {
      if (event.buttons !== 1) return removeEventListener("mousemove", follow);
      this.frame.scrollTo(scrollLeft + start.x - event.x, scrollTop + start.y - event.y);
    };
    addEventListener("mousemove", follow);
    addEventListener("mouseup", () => removeEventListener("mousemove", follow), { once: true });
  }

  fittingAcross() {
    return Math.min(1, (this.frame.clientWidth - BORDERS) / (parseFloat(this.drawing.style.width) + MARGINS));
  }

  /** The scale at which all of it is in sight. */
  fitting() {
    const room = parseFloat(getComputedStyle(this.frame).maxHeight) - BORDERS;
    return Math.min(this.fittingAcross(), room / (parseFloat(this.drawing.style.height) + MARGINS));
  }

  /** @param {string | undefined} action */
  act(action) {
    if (action === "in") this.zoom(this.scale * STEP);
    if (action === "out") this.zoom(this.scale / STEP);
    if (action === "fit") this.zoom(this.fitting());
  }

  /**
   * A pinch arrives as a wheel with Ctrl.
   * @param {WheelEvent} event
   */
  onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = this.frame.getBoundingClientRect();
    this.zoom(this.scale * STEP ** (-event.deltaY / 100), event.clientX - left, event.clientY - top);
  }

  /**
   * What is at `x` and `y` in the window stays there.
   * @param {number} wanted
   */
  zoom(wanted, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const { scrollLeft, scrollTop } = this.frame;
    const scale = Math.max(Math.min(0.2, this.fitting()), Math.min(wanted, 3));
    const growth = scale / this.scale;
    this.scale = scale;
    this.drawing.style.zoom = String(scale);
    this.frame.scrollTo((scrollLeft + x) * growth - x, (scrollTop + y) * growth - y);
  }
}

customElements.define("pan-zoom", PanZoom);

// A plan's warning leads to its operator.
document.addEventListener("click", ({ target }) => {
  const node = /** @type {Element} */ (target).getAttribute("data-goes-to");
  const operator = /** @type {Element} */ (target).closest("section")?.querySelector(`[data-node="${node}"]`);
  if (operator instanceof HTMLElement) operator.focus();
});
