// Each view in a real browser. scripts/test-views runs this.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { after, afterEach, test } from "node:test";
import { HOSTILE, ROWS, asApp, asFile, assertOnlyText, dashboard, faults, folder, open, openFile, root, run, stop } from "./bench.mjs";

const SALES = `[sales${HOSTILE}]`;
const MANY = `SELECT n, score, note AS [${HOSTILE}] FROM many`;

after(stop);
afterEach(() => assert.deepEqual(faults.splice(0), []));

/** @param {import("./bench.mjs").Page | import("./bench.mjs").Frame} view */
const tipOf = (view) => view.locator("#tip:not(:empty)").innerText();

for (const [way, show] of Object.entries({ file: asFile, app: asApp })) {
  test(`${way}: a grid scrolls, sorts, filters and downloads`, async () => {
    const { page, view } = await show({ query: MANY, title: HOSTILE });
    const firstRow = () => view.locator("tbody tr[aria-rowindex]").first().locator("td").allTextContents();
    await assertOnlyText(view);
    assert.match(await view.locator(".notice").first().innerText(), /only the first 10,000 rows/);
    assert.ok((await view.locator("tbody tr").count()) < 200);
    assert.equal(await view.locator("td.null").innerText(), "NULL");

    await view.locator("table").press("End");
    assert.equal(await view.locator(".chosen").innerText(), `n: ${ROWS - 1}`);
    assert.equal(await view.locator("[aria-selected]").innerText(), String(ROWS - 1));
    await view.getByRole("button", { name: "score" }).press("Enter");
    await view.getByRole("button", { name: "score" }).press("Enter");
    assert.equal((await firstRow())[1], "10006");

    await view.getByRole("searchbox").fill("=1+");
    assert.equal(await view.locator("output").innerText(), "1 of 10,000 rows");
    const expected = `\ufeffn,score,"${HOSTILE.replaceAll('"', '""')}"\r\n4,1655,'=1+1\r\n`;
    const download = way === "file" ? page.waitForEvent("download") : undefined;
    await view.getByRole("button", { name: "Download CSV" }).press("Enter");
    const saved = download
      ? readFileSync(await (await download).path(), "utf8")
      : await (await page.waitForFunction(() => /** @type {any} */ (window).heard.saved?.[0].resource.text)).jsonValue();
    assert.equal(saved, expected);
    await view.getByRole("button", { name: "Copy" }).press("Enter");
    assert.equal(await view.locator(".chosen").innerText(), "Rows copied: 1.");
    if (way === "file") assert.match(await page.evaluate(() => navigator.clipboard.readText()), /\n4\t1655\t'=1\+1/);
  });

  test(`${way}: each chart gives exact values to the pointer and to the keyboard`, async () => {
    const monthly = `SELECT month, shop, amount AS [${HOSTILE}] FROM ${SALES}`;
    for (const [input, last] of /** @type {const} */ ([
      [{ query: monthly }, "15,161"],
      [{ query: monthly, chart: "area" }, "15,161"],
      [{ query: monthly, chart: "bar" }, "15,161"],
      [{ query: monthly, chart: "bar", x: "shop", series: "month" }, "15,161"],
      [{ query: `SELECT shop, sale_id, amount FROM ${SALES}`, chart: "scatter", x: "sale_id" }, "15,161"],
    ])) {
      const { page, view } = await show(input);
      await assertOnlyText(view);
      await view.locator("[data-marks]").press("End");
      assert.ok((await tipOf(view)).includes(last) && (await tipOf(view)).includes(HOSTILE), await tipOf(view));
      await view.locator("[data-marks] [data-tip]").last().hover({ force: true });
      assert.ok((await tipOf(view)).includes(last));
      await view.locator(".legend li").first().focus();
      assert.equal(await view.locator(".legend li:not(.dim)").count(), 1);
      await page.close();
    }
    const { view } = await show({ query: `SELECT SUM(amount) AS [${HOSTILE}] FROM ${SALES}` });
    await assertOnlyText(view);
    assert.equal(await view.locator(".tiles dd").innerText(), "688,820");
  });

  test(`${way}: a plan has its warnings on their operators`, async () => {
    const hostile = HOSTILE.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll('"', "&quot;");
    const plan = readFileSync(join(root, "test-data/plans/troubled.sqlplan"), "utf8");
    const { view } = await show({ plan: plan.replace(/\b(StatementText|Table|Index|Column|ScalarString)="/g, `$&${hostile}`) });
    await assertOnlyText(view);
    const widths = await view.locator(".flow").evaluateAll((all) => all.map((it) => Number(it.getAttribute("stroke-width"))));
    assert.ok(Math.max(...widths) > 5 * Math.min(...widths));
    await view.getByRole("button", { name: "Node 2" }).first().press("Enter");
    assert.match(await view.locator(".operator.warned:focus").innerText(), /Index Scan[^]*4000 rows, est. 5[^]*60%/);
    assert.match(await tipOf(view), /Warning: /);
  });

  test(`${way}: a diagram of over 50 tables pans and zooms`, async () => {
    const { page, view } = await show({ tables: ["*"] });
    await assertOnlyText(view);
    assert.equal(await view.locator(".entity").count(), 53);
    const window = view.locator(".window");
    const hidden = () => window.evaluate((it) => it.scrollHeight - it.clientHeight);
    const atFirst = await hidden();
    await window.press("+");
    assert.ok(atFirst > 0 && (await hidden()) > atFirst);
    await window.evaluate((it) => it.scrollTo(0, 0));
    await window.hover();
    await page.mouse.down();
    await page.mouse.move(200, 130, { steps: 3 });
    await page.mouse.up();
    assert.ok((await window.evaluate((it) => it.scrollTop)) > 100);
    await window.press("0");
    assert.ok((await hidden()) <= 1);
  });

  test(`${way}: an empty result and a diagnosis that could not look say so`, async () => {
    const empty = await show({ query: "SELECT n FROM many WHERE n < 0", chart: "bar" });
    assert.match(await empty.view.locator("section").innerText(), /no rows/);
    const { view } = await show({ topic: "now" });
    assert.match(await view.locator("main").innerText(), /says nothing about the server's health[^]*GRANT VIEW SERVER STATE/);
  });
}

test("app: it follows its host, and says why it is empty", async () => {
  const { page, view } = await asApp({ query: "SELECT * FROM customers" }, { canSave: false });
  const paper = () => view.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await paper(), "rgb(23, 25, 30)");
  const styles = { variables: { "--color-background-primary": "rgb(1, 2, 3)" } };
  await page.evaluate((styles) => /** @type {any} */ (window).bridge.sendHostContextChange({ styles }), styles);
  await view.waitForFunction(() => getComputedStyle(document.body).backgroundColor === "rgb(1, 2, 3)");
  await view.waitForFunction(() => Math.abs(document.body.offsetHeight - innerHeight) <= 1);
  await view.getByRole("button", { name: "Download CSV" }).click();
  assert.match(await view.locator(".chosen").innerText(), /cannot save files/);
  await view.getByRole("button", { name: "Expand" }).click();
  await view.getByRole("button", { name: "Shrink" }).waitFor();
  assert.deepEqual(await page.evaluate(() => /** @type {any} */ (window).bridge.teardownResource({})), {});

  await assertOnlyText((await asApp({ query: "SELECT n FROM many", x: HOSTILE })).view);
  const gone = { content: [{ type: "text", text: '{"view":"gone"}' }] };
  const expired = await asApp({ query: "SELECT * FROM customers", file: "never.html" }, { result: gone });
  assert.match(await expired.view.getByRole("alert").innerText(), /expired/);
  await expired.view.getByRole("button", { name: "Read it afresh" }).click();
  await expired.view.getByText("ann@a.example").waitFor();
});

test("every saved plan draws, with no operator over another", async () => {
  const folders = [join(root, "test-data/plans"), process.env.MSSQL_TEST_PLANS ?? []].flat();
  for (const path of folders.flatMap((it) => readdirSync(it).map((name) => join(it, name)))) {
    const bytes = readFileSync(path);
    const plan = bytes.toString(bytes[0] === 0xff ? "utf16le" : "utf8");
    const { page } = await asFile({ plan });
    const places = await page.locator(".operator").evaluateAll((all) => all.map((it) => JSON.stringify(it.getBoundingClientRect())));
    assert.equal(new Set(places).size, plan.match(/<RelOp\b/g)?.length ?? 0, path);
    assert.ok((await page.locator("section").count()) > 0, path);
    await page.close();
  }
});

test("the commands write a page with its masks marked, and a dictionary that can be searched", async () => {
  const masks = { MSSQL_MASK_COLUMNS: "email:domain" };
  run(["query", "SELECT customer_id, email AS contact FROM customers", "--output", join(folder, "rows.html")], masks);
  const rows = await openFile("rows.html");
  assert.deepEqual(await rows.locator("td.masked").allTextContents(), ["***@a.example", "***@b.example"]);
  assert.doesNotMatch(readFileSync(join(folder, "rows.html"), "utf8"), /ann@/i);

  run(["schema", "docs", join(folder, "docs.html")], masks);
  const page = await openFile("docs.html");
  await assertOnlyText(page);
  assert.match(String(await page.locator("th:has(.badge)").textContent()), /^email masked$/);
  await page.getByRole("searchbox").fill("bills GO");
  assert.deepEqual(await page.locator("nav a:visible").allTextContents(), ["dbo.customers"]);
  await page.getByRole("searchbox").fill("no such words");
  await page.getByText("Nothing has those words.").waitFor();
});

test("the dashboard shows text as text, rests while it is hidden, and says when it is stale", async () => {
  const texts = /"(text|finding|fix|login|program|database|file|wait_type|wait|covers|connection)":"/g;
  const sample = readFileSync(join(root, "test-data/dashboard.jsonl"), "utf8");
  writeFileSync(join(folder, "sample.jsonl"), sample.replace(texts, `$&${JSON.stringify(HOSTILE).slice(1, -1)}`));
  const { address, child } = await dashboard(["--sample", join(folder, "sample.jsonl")]);
  const page = await open();
  await page.clock.install();
  let polls = 0;
  page.on("request", (request) => (polls += Number(request.url().includes("panels"))));
  await page.goto(address.href);
  await page.getByText("These are sample figures").waitFor();
  await assertOnlyText(page);
  await page.locator("#cpu [data-marks]").press("End");
  assert.match(await tipOf(page), /CPU \(%\): 84/);

  /** @param {boolean} value */
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  const before = polls;
  await page.clock.runFor(60_000);
  assert.equal(polls, before);
  await Promise.all([page.waitForResponse(/panels/), setHidden(false)]);

  child.kill();
  await once(child, "exit");
  await page.getByText(/does not answer. These figures are from/).waitFor();
  await page.close();
  assert.ok(faults.splice(0).every((fault) => fault.includes("ERR_CONNECTION")));
});

test("the dashboard names its connections and the grants that it lacks, and answers nobody else", async () => {
  const { address } = await dashboard([]);
  const page = await open(address.href);
  assert.match(await page.locator("#connections").innerText(), /default\s+readonly\s+ready/);
  assert.match(await page.locator("#waits").innerText(), /GRANT VIEW SERVER STATE/);

  /**
   * @param {string} path
   * @param {import("node:http").RequestOptions} options
   */
  const status = async (path, options = {}) => (await once(get(new URL(path, address), options), "response"))[0].resume().statusCode;
  const panels = `/panels${address.search}`;
  assert.equal(await status(panels), 200);
  assert.equal(await status("/panels"), 403);
  assert.equal(await status(`/${address.search}0`), 403);
  assert.equal(await status(panels, { headers: { host: "rebound.example" } }), 403);
  assert.equal(await status(panels, { headers: { origin: "http://127.0.0.1:1" } }), 403);
  assert.equal(await status(panels, { method: "POST" }), 405);
});
