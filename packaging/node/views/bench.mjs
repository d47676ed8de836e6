// What the tests of the views stand on: a database of hostile names and values, the server, and a browser.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Frame} Frame */

/** It would end a script, a style, an attribute and a comment, and then make an element. */
export const HOSTILE = `</script></style>"'--><img src=x class=planted>&lt;`;
export const ROWS = 10_000;
export const root = fileURLToPath(new URL("../../..", import.meta.url));
export const folder = mkdtempSync(join(tmpdir(), "views-"));
const binary = String(process.env.MSSQL_TEST_BINARY);
const settings = ["--env-file", join(folder, "env"), "--config", join(folder, "team.toml"), "--log-level", "error"];
/** @type {import("node:child_process").ChildProcess[]} */
const children = [];
/** @type {string[]} What no page may do: fail, break its policy, or ask the network for anything. */
export const faults = [];

/**
 * @param {string} name
 * @param {unknown[][]} rows
 */
function table(name, rows) {
  const csv = `${rows.length}-${name.length}.csv`;
  const line = (/** @type {unknown[]} */ row) => row.map((it) => (it === null ? "" : `"${String(it).replaceAll('"', '""')}"`)).join(",");
  writeFileSync(join(folder, csv), rows.map(line).join("\n"));
  return { name, csv };
}

async function startDatabase() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (listener.address());
  listener.close();
  const many = Array.from({ length: ROWS + 1 }, (_, n) => [n, (n * 7919) % 10_007, n === 3 ? null : n === 4 ? "=1+1" : `${HOSTILE}${n}`]);
  const sales = Array.from({ length: 120 }, (_, n) => [n, 1 + (n % 2), `2024-0${1 + (n % 6)}`, `${HOSTILE}${Math.floor(n / 6)}`, 1000 + n * n]);
  const tables = [
    table("customers", [["customer_id", "email", HOSTILE], [1, "ann@a.example", HOSTILE], [2, "bob@b.example", HOSTILE]]),
    table(`sales${HOSTILE}`, [["sale_id", "customer_id", "month", "shop", "amount"], ...sales]),
    table("many", [["n", "score", "note"], ...many]),
    ...Array.from({ length: 50 }, (_, n) => table(`part${"x".repeat(n)}`, [["id", "customer_id"], [1, 1]])),
  ];
  writeFileSync(join(folder, "bridge.json"), JSON.stringify({ logins: [{ user: "reader", password: "sample" }], tables }));
  const address = `Server=127.0.0.1,${port};Uid=reader;Pwd=sample;TrustServerCertificate=true`;
  writeFileSync(join(folder, "env"), `MSSQL_CONNECTION_STRING=${address}\nMSSQL_FILES_DIR=${folder}\n`);
  const text = JSON.stringify(HOSTILE);
  writeFileSync(join(folder, "team.toml"), `[glossary]\n${text} = ${text}\n[notes]\ncustomers = ${text}\n"customers.email" = "Where bills go"\n`);
  children.push(spawn(join(root, "scripts/shop"), [String(port), join(folder, "bridge.json")], { stdio: "ignore" }));
}

await startDatabase();
export const client = new Client({ name: "views", version: "1" });
await client.connect(new StdioClientTransport({ command: binary, args: settings }));
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const hostScript = buildSync({ entryPoints: [fileURLToPath(new URL("host.mjs", import.meta.url))], bundle: true, write: false });

export async function stop() {
  await browser.close();
  await client.close();
  for (const child of children) child.kill();
  rmSync(folder, { recursive: true });
}

/**
 * @param {string[]} args
 * @param {Record<string, string>} env
 */
export const run = (args, env = {}) => execFileSync(binary, [...settings, ...args], { env, stdio: "pipe" });

/**
 * Starts a dashboard, and gives its address.
 * @param {string[]} args
 */
export async function dashboard(args) {
  const child = spawn(binary, [...settings, "dashboard", ...args], { env: {}, stdio: ["ignore", "pipe", "ignore"] });
  children.push(child);
  const [line] = await once(createInterface(child.stdout), "line");
  return { address: new URL(line), child };
}

/** @param {string} [address] */
export async function open(address) {
  const page = await browser.newPage({ viewport: { width: 420, height: 700 }, permissions: ["clipboard-read"] });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => /^(file|blob|data):|\/(panels)?\?.*token=/.test(request.url()) || faults.push(request.url()));
  if (address) await page.goto(address);
  return page;
}

/** @param {string} name */
export const openFile = (name) => open(pathToFileURL(join(folder, name)).href);

/**
 * @param {Record<string, unknown>} input
 * @returns {Promise<{ page: Page, view: Page | Frame }>}
 */
export async function asFile(input) {
  const result = await client.callTool({ name: "mssql_show", arguments: { ...input, file: "view.html", overwrite: true } });
  assert.ok(!result.isError, JSON.stringify(result));
  const page = await openFile("view.html");
  return { page, view: page };
}

/**
 * @param {Record<string, unknown>} input
 * @param {{ canSave?: boolean, result?: unknown }} options `result` stands in for the call's own.
 * @returns {Promise<{ page: Page, view: Page | Frame }>}
 */
export async function asApp(input, { canSave = true, result } = {}) {
  const tool = (await client.listTools()).tools.find((it) => it.name === "mssql_show");
  const [resource] = (await client.readResource({ uri: /** @type {any} */ (tool)._meta.ui.resourceUri })).contents;
  assert.ok(resource.mimeType === "text/html;profile=mcp-app" && "text" in resource);
  result ??= await client.callTool({ name: "mssql_show", arguments: input });
  const page = await open();
  await page.exposeFunction("callTool", (/** @type {any} */ params) => {
    if (params.name !== "mssql_next_page" && (params.name !== "mssql_show" || params.arguments.file)) faults.push(`The view called ${params.name}.`);
    return client.callTool(params);
  });
  await page.addScriptTag({ content: hostScript.outputFiles[0].text });
  await page.evaluate((call) => /** @type {any} */ (window).host(call), { html: resource.text, input, result, canSave });
  const view = page.frames()[1];
  await view.locator("h1, [role=alert]").first().waitFor();
  return { page, view };
}

/**
 * The hostile text is on the page as text, it has made no element, and nothing sticks out at the width of a chat.
 * @param {Page | Frame} view
 */
export async function assertOnlyText(view) {
  assert.ok((await view.locator("main").textContent())?.includes(HOSTILE));
  assert.equal(await view.locator("img, .planted").count(), 0);
  assert.ok(await view.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}
