// node start-bundle.mjs FOLDER NAME=VALUE…
// Starts an unpacked MCP Bundle as a client does, with these answers to its questions, and prints its tools' names.
import { readFileSync } from "node:fs";
import { join, sep } from "node:path";
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [folder, ...answers] = process.argv.slice(2);
const launch = await getMcpConfigForManifest({
  manifest: JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8")),
  extensionPath: folder,
  systemDirs: {},
  userConfig: Object.fromEntries(answers.map((answer) => answer.split("="))),
  pathSeparator: sep,
});
if (!launch) throw new Error("A required question has no answer.");

const client = new Client({ name: "bundle-test", version: "1" });
await client.connect(new StdioClientTransport(launch));
const { tools } = await client.listTools();
console.log(tools.map(({ name }) => name).join("\n"));
await client.close();
