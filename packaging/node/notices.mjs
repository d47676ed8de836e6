// Prints the licences of the crates that go into the binary on any system, and of the C libraries inside them.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * @typedef {{id: string, name: string, version: string, license: string | null, authors: string[], manifest_path: string}} Crate
 * @typedef {{id: string, deps: {pkg: string, dep_kinds: {kind: string | null}[]}[]}} Links
 */

const LICENCE_FILE = /^(licen[cs]e|copying|copyright|notice|unlicense)/i;
/** A bundled library has its licence this far down at most, as `mimalloc/v3/LICENSE` does. */
const DEEPEST_FOLDER = 3;
const RULE = "=".repeat(80);

/**
 * Build dependencies count, since one of them holds the source of OpenSSL.
 * @returns {Crate[]}
 */
function shippedCrates() {
  const printed = execFileSync("cargo", ["metadata", "--locked", "--format-version", "1"], { maxBuffer: Infinity });
  /** @type {{packages: Crate[], resolve: {root: string, nodes: Links[]}}} */
  const { packages, resolve } = JSON.parse(printed.toString());
  const links = new Map(resolve.nodes.map((node) => [node.id, node.deps]));
  const reached = new Set([resolve.root]);
  for (const id of reached) {
    for (const { pkg, dep_kinds } of links.get(id) ?? []) {
      if (dep_kinds.some(({ kind }) => kind !== "dev")) reached.add(pkg);
    }
  }
  return packages.filter(({ id }) => id !== resolve.root && reached.has(id));
}

/**
 * @param {string} folder
 * @param {number} depth
 * @returns {string[]}
 */
function licenceTexts(folder, depth) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return depth < DEEPEST_FOLDER ? licenceTexts(path, depth + 1) : [];
    const isLicence = LICENCE_FILE.test(entry.name) && !entry.name.endsWith(".rs");
    return isLicence ? [readFileSync(path, "utf8").replaceAll("\r\n", "\n").trim()] : [];
  });
}

/** @type {Map<string, string[]>} */
const cratesByText = new Map();
for (const crate of shippedCrates()) {
  const texts = new Set(licenceTexts(dirname(crate.manifest_path), 0));
  if (texts.size === 0) {
    texts.add(`The crate holds no licence file. Its authors: ${crate.authors.join(", ") || "not named"}.`);
  }
  for (const text of texts) {
    const title = `${crate.name} ${crate.version} (${crate.license ?? "see below"})`;
    cratesByText.set(text, [...(cratesByText.get(text) ?? []), title]);
  }
}

console.log("mssql-mcp is built with the software below. The source of each crate is on crates.io.");
for (const [text, titles] of cratesByText) {
  console.log(`\n${RULE}\n${titles.join("\n")}\n${RULE}\n\n${text}`);
}
