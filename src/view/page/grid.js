// A grid of rows. Only those in sight are in the document, so its size costs little.

/** @typedef {null | string | { text: string, saved?: string, mark?: string }} Cell */
/** @typedef {{ name: Cell, holds: "numbers" | "times" | "text" | "onlynulls", masked: boolean }} Column */

const ROW_PIXELS = 26;
/** A grid with no more rows than this is drawn whole, so that it can be searched and printed. */
const DRAWN_ROWS = 120;
const PAGE_ROWS = 15;
const collator = new Intl.Collator(undefined, { numeric: true });

/** @param {Cell} cell */
const textOf = (cell) => (cell === null ? "NULL" : typeof cell === "string" ? cell : cell.text);

/**
 * NULL comes first. Two numbers that are too long for JavaScript to tell apart are told by their digits.
 * @param {Column} column
 * @returns {(left: Cell, right: Cell) => number}
 */
function comparison({ holds }) {
  const sizeOf = holds === "numbers" ? Number : holds === "times" ? Date.parse : () => 0;
  return (left, right) => {
    if (left === null || right === null) return Number(right === null) - Number(left === null);
    const [one, other] = [textOf(left), textOf(right)];
    const sign = holds === "numbers" && one.startsWith("-") ? -1 : 1;
    return sizeOf(one) - sizeOf(other) || sign * collator.compare(one, other);
  };
}

/**
 * As an export writes it: NULL is nothing, and a formula has been made text.
 * @param {Cell} cell
 */
function field(cell) {
  if (cell === null) return "";
  const text = typeof cell === "string" ? cell : (cell.saved ?? cell.text);
  return /^$|^NULL$|[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * Unlike the newer interface, this needs no permission from a host.
 * @param {string} text
 */
function copy(text) {
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isCopied;
}

class RowGrid extends HTMLElement {
  /** @type {Column[]} */ columns = [];
  /** @type {Cell[][]} */ all = [];
  /** @type {Cell[][]} The rows that pass the filter, in their order. */ shown = [];
  /** @type {{ column: number, sign: number } | undefined} */ order;
  /** @type {[number, number] | undefined} A row of `shown`, and a column. */ chosen;
  firstDrawn = -1;

  /**
   * @template {keyof HTMLElementTagNameMap} Name
   * @param {Name} name
   */
  one(name) {
    return /** @type {HTMLElementTagNameMap[Name]} */ (this.querySelector(name));
  }

  get scroller() {
    return /** @type {HTMLElement} */ (this.one("table").parentElement);
  }

  connectedCallback() {
    ({ columns: this.columns, rows: this.all } = JSON.parse(this.one("script").text));
    this.one("input").addEventListener("input", () => this.arrange());
    this.scroller.addEventListener("scroll", () => this.draw());
    this.addEventListener("click", (event) => this.onClick(/** @type {Element} */ (event.target)));
    this.one("table").addEventListener("keydown", (event) => this.onKey(event));
    this.arrange();
  }

  arrange() {
    const wanted = this.one("input").value.toLowerCase();
    this.shown = this.all.filter((row) => !wanted || row.some((cell) => textOf(cell).toLowerCase().includes(wanted)));
    if (this.order) {
      const { column, sign } = this.order;
      const compare = comparison(this.columns[column]);
      this.shown.sort((left, right) => sign * compare(left[column], right[column]));
    }
    this.querySelectorAll("th").forEach((heading, column) => {
      heading.ariaSort = column !== this.order?.column ? null : this.order.sign > 0 ? "ascending" : "descending";
    });
    const [shown, all] = [this.shown, this.all].map((rows) => rows.length.toLocaleString("en"));
    this.one("output").value = wanted ? `${shown} of ${all} rows` : `${all} ${all === "1" ? "row" : "rows"}`;
    this.one("table").ariaRowCount = String(this.shown.length + 1);
    this.scroller.scrollTop = 0;
    this.firstDrawn = -1;
    this.choose(undefined);
  }

  draw() {
    const step = DRAWN_ROWS / 4;
    const inSight = Math.floor(this.scroller.scrollTop / ROW_PIXELS / step) * step;
    const first = Math.max(0, Math.min(inSight - step, this.shown.length - DRAWN_ROWS));
    if (first === this.firstDrawn) return;
    this.firstDrawn = first;
    const body = document.createElement("tbody");
    /** @param {number} rows */
    const standIn = (rows) => rows > 0 && (body.insertRow().style.height = `${rows * ROW_PIXELS}px`);
    standIn(first);
    this.shown.slice(first, first + DRAWN_ROWS).forEach((row, offset) => this.drawRow(body, row, first + offset));
    standIn(this.shown.length - first - DRAWN_ROWS);
    this.one("tbody").replaceWith(body);
    this.markChosen();
  }

  markChosen() {
    this.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    const [row, column] = this.chosen ?? [NaN, 0];
    const cell = this.querySelector(`tbody [aria-rowindex="${row + 2}"]`)?.children[column];
    cell?.setAttribute("aria-selected", "true");
    return cell;
  }

  /**
   * @param {HTMLTableSectionElement} body
   * @param {Cell[]} cells
   * @param {number} number
   */
  drawRow(body, cells, number) {
    const row = body.insertRow();
    row.ariaRowIndex = String(number + 2);
    cells.forEach((cell, position) => {
      const { holds, masked } = this.columns[position];
      const element = row.insertCell();
      element.textContent = textOf(cell).slice(0, 200);
      element.classList.toggle("numeric", holds === "numbers");
      element.classList.toggle("null", cell === null);
      element.classList.toggle("masked", masked);
      if (cell && typeof cell === "object" && cell.mark) element.dataset.mark = cell.mark;
      if (textOf(cell).length > 30) element.dataset.tip = textOf(cell).slice(0, 2000);
    });
  }

  /** @param {[number, number] | undefined} place */
  choose(place) {
    this.chosen = place;
    this.say(place ? `${textOf(this.columns[place[1]].name)}: ${textOf(this.shown[place[0]][place[1]])}` : "");
    if (place) {
      const { scrollTop, clientHeight } = this.scroller;
      const top = place[0] * ROW_PIXELS;
      this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW_PIXELS + 4 - clientHeight));
    }
    this.draw();
    this.markChosen()?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** @param {string} text */
  say(text) {
    this.one("p").textContent = text;
  }

  /** @param {Element} target */
  onClick(target) {
    const [heading, cell, action] = [target.closest("th"), target.closest("td"), target.closest("button")?.name];
    if (heading) {
      const sign = heading.cellIndex === this.order?.column ? this.order.sign : 0;
      this.order = sign < 0 ? undefined : { column: heading.cellIndex, sign: sign ? -1 : 1 };
      this.arrange();
    } else if (cell && getSelection()?.isCollapsed) {
      this.choose([Number(cell.parentElement?.ariaRowIndex) - 2, cell.cellIndex]);
    } else if (action === "copy") {
      this.say(copy(this.asText("\t")) ? `Rows copied: ${this.shown.length}.` : "The browser refused to copy.");
    } else if (action === "download") {
      this.download();
    }
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const heading = /** @type {Element} */ (event.target).closest("th");
    const beside = { ArrowLeft: heading?.previousElementSibling, ArrowRight: heading?.nextElementSibling }[event.key];
    beside?.querySelector("button")?.focus();
    if (heading || this.shown.length === 0) return;
    const [row, column] = this.chosen ?? [-1, 0];
    if (event.key === "c" && (event.ctrlKey || event.metaKey) && this.chosen && getSelection()?.isCollapsed) {
      copy(field(this.shown[row][column]));
      return event.preventDefault();
    }
    /** @type {Record<string, [number, number]>} */
    const moves = {
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      PageUp: [row - PAGE_ROWS, column],
      PageDown: [row + PAGE_ROWS, column],
      Home: [0, column],
      End: [Infinity, column],
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const within = (/** @type {number} */ place, /** @type {unknown[]} */ list) => Math.max(0, Math.min(place, list.length - 1));
    this.choose([within(moves[event.key][0], this.shown), within(moves[event.key][1], this.columns)]);
  }

  /** @param {string} separator */
  asText(separator) {
    const rows = [this.columns.map((column) => column.name), ...this.shown];
    return rows.map((row) => `${row.map(field).join(separator)}\r\n`).join("");
  }

  /** A host takes the event, since its frame may not save files. */
  download() {
    const detail = { name: "rows.csv", text: `\ufeff${this.asText(",")}`, say: this.say.bind(this) };
    if (!this.dispatchEvent(new CustomEvent("save-file", { detail, bubbles: true, cancelable: true }))) return;
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([detail.text], { type: "text/csv" }));
    link.download = detail.name;
    link.click();
    URL.revokeObjectURL(link.href);
  }
}

customElements.define("row-grid", RowGrid);
