// The official SDK's client on each transport, against the sample shop. scripts/interop starts what it needs.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [command, settings, url] = process.argv.slice(2);
const transports = {
  stdio: new StdioClientTransport({ command, args: ["--env-file", settings, "--log-level", "error"] }),
  http: new StreamableHTTPClientTransport(new URL("/mcp", url)),
  sse: new SSEClientTransport(new URL("/sse", url)),
};

/**
 * @param {Client} client
 * @param {string} name
 * @param {Record<string, unknown>} args
 * @returns {Promise<Record<string, any>>}
 */
async function call(client, name, args) {
  const { content } = await client.callTool({ name, arguments: args });
  return JSON.parse(/** @type {{ text: string }[]} */ (content)[0].text);
}

for (const [name, transport] of Object.entries(transports)) {
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(transport);
  assert.equal((await client.listTools()).tools.length, 14);
  assert.equal((await client.listPrompts()).prompts.length, 4);
  assert.equal((await call(client, "mssql_describe_table", { table_name: "orders" })).columns.length, 4);
  const query = "SELECT name FROM customers WHERE city = ?";
  assert.deepEqual((await call(client, "mssql_query", { query, params: ["Lyon"] })).rows, [["Birch Cafe"]]);
  assert.equal((await call(client, "mssql_query", { query: "DELETE FROM orders" })).code, "QUERY_REFUSED");
  assert.match(JSON.stringify(await client.readResource({ uri: "mssql://sample/default/dbo/products" })), /Kettle/);
  await client.close();
  console.log(`${name}: ok`);
}
