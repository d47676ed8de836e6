// Makes the page an MCP App. It takes the handle from a call's result, and fetches the view by mssql_next_page.

/** @typedef {{ content?: { type: string, text?: string }[], isError?: boolean }} ToolResult */
/** @typedef {{ theme?: string, styles?: { variables?: Record<string, string> }, displayMode?: string, availableDisplayModes?: string[] }} Context */

const PARTS_AT_ONCE = 4;
const root = document.documentElement;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const expander = Object.assign(document.createElement("button"), { id: "expander", hidden: true });
/** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
const waiting = new Map();
let lastId = 0;
let canSave = false;
/** @type {Record<string, unknown> | undefined} The arguments of the call that is shown. */
let input;

/** @param {Record<string, unknown>} message */
const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

/**
 * @param {string} method
 * @param {Record<string, unknown>} params
 * @returns {Promise<any>}
 */
function request(method, params) {
  const id = ++lastId;
  post({ id, method, params });
  return new Promise((resolve, reject) => waiting.set(id, { resolve, reject }));
}

/** @param {string} text */
function say(text) {
  main.replaceChildren(Object.assign(document.createElement("p"), { className: "notice", role: "alert", textContent: text }));
}

/**
 * @param {ToolResult} result
 * @returns {Record<string, any>}
 */
function replyIn(result) {
  const text = result.content?.find((block) => block.type === "text")?.text ?? "";
  if (!text.startsWith("{")) throw new Error(text || "The client gave the view no reply.");
  const reply = JSON.parse(text);
  if (reply.error) throw new Error(`${reply.error} ${reply.hint ?? ""}`, { cause: reply.code });
  return reply;
}

/**
 * It is kept as gzip in Base64, in numbered parts.
 * @param {string} handle
 */
async function fetchView(handle) {
  /** @param {number} number */
  const part = async (number) =>
    replyIn(await request("tools/call", { name: "mssql_next_page", arguments: { cursor: `${handle}.${number}` } }));
  const parts = [await part(1)];
  while (parts.length < parts[0].parts) {
    const count = Math.min(PARTS_AT_ONCE, parts[0].parts - parts.length);
    parts.push(...(await Promise.all(Array.from({ length: count }, (_, offset) => part(parts.length + offset + 1)))));
  }
  const bytes = Uint8Array.from(atob(parts.map((it) => it.view_part).join("")), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

/** @param {ToolResult | Promise<ToolResult>} result */
async function show(result) {
  let handle;
  try {
    const reply = replyIn(await result);
    handle = reply.view;
    if (!handle) return say(reply.notice ?? "The reply has no view.");
    // The server made this markup, and has escaped every value in it.
    main.innerHTML = await fetchView(handle);
  } catch (error) {
    const { message, cause } = /** @type {Error} */ (error);
    if (handle && cause === "NOT_FOUND") return offerAgain();
    say(message);
  }
}

/** A chat may be opened again long after its views have gone. The call only reads, once it has no file. */
function offerAgain() {
  say("This view has expired.");
  if (!input) return;
  const button = Object.assign(document.createElement("button"), { textContent: "Read it afresh" });
  button.addEventListener("click", () => {
    say("Reading…");
    show(request("tools/call", { name: "mssql_show", arguments: { ...input, file: null, overwrite: null } }));
  });
  main.append(button);
}

/** @param {Context} context */
function adapt({ theme, styles, displayMode, availableDisplayModes }) {
  if (theme) root.style.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) root.style.setProperty(name, value);
  if (displayMode) root.dataset.mode = displayMode;
  if (availableDisplayModes) expander.hidden = !availableDisplayModes.includes("fullscreen");
  expander.textContent = root.dataset.mode === "fullscreen" ? "Shrink" : "Expand";
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params, result, error } = data;
  if (method === "ui/notifications/tool-result") show(params);
  else if (method === "ui/notifications/tool-input") input = params.arguments;
  else if (method === "ui/notifications/tool-cancelled") say("The call was cancelled.");
  else if (method === "ui/notifications/host-context-changed") adapt(params);
  else if (method === "ping" || method === "ui/resource-teardown") post({ id, result: {} });
  else if (method && id !== undefined) post({ id, error: { code: -32601, message: "Method not found" } });
  else if (error) waiting.get(id)?.reject(new Error(`The client refused: ${error.message}`));
  else if (!method) waiting.get(id)?.resolve(result);
});

document.addEventListener("save-file", async (event) => {
  event.preventDefault();
  const { name, text, say } = /** @type {CustomEvent} */ (event).detail;
  if (!canSave) return say("This client cannot save files. Use Copy, or ask for an export.");
  const contents = [{ type: "resource", resource: { uri: `file:///${name}`, mimeType: "text/csv", text } }];
  const { isError } = await request("ui/download-file", { contents }).catch(() => ({ isError: true }));
  if (isError) say("The client did not save the file.");
});

expander.addEventListener("click", async () => {
  const { mode } = await request("ui/request-display-mode", { mode: root.dataset.mode === "fullscreen" ? "inline" : "fullscreen" });
  adapt({ displayMode: mode });
});

root.dataset.mode = "inline";
document.body.append(expander);
const { hostCapabilities, hostContext } = await request("ui/initialize", {
  appInfo: { name: "mssql-mcp", version: "1" },
  appCapabilities: { availableDisplayModes: ["inline", "fullscreen"] },
  protocolVersion: "2026-01-26",
}).catch((error) => {
  say(error.message);
  throw error;
});
canSave = Boolean(hostCapabilities?.downloadFile);
adapt(hostContext ?? {});
post({ method: "ui/notifications/initialized", params: {} });
new ResizeObserver(() => {
  post({ method: "ui/notifications/size-changed", params: { height: Math.ceil(document.body.getBoundingClientRect().height) } });
}).observe(document.body);
