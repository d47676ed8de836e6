// node manifests.mjs bundle VERSION PLATFORM    prints the manifest.json of an MCP Bundle
// node manifests.mjs registry VERSION OWNER/NAME    prints the server.json of the MCP Registry

const TITLE = "SQL Server";
const DESCRIPTION = "Explore, query, tune and safely change Microsoft SQL Server and Azure SQL";

/**
 * What a client asks its user for. The server takes a blank value as one that is not set.
 * @type {{name: string, title: string, description: string, type?: "boolean" | "file", isRequired?: boolean, isSecret?: boolean}[]}
 */
const SETTINGS = [
  { name: "MSSQL_HOST", title: "Server", description: "host, host,1433 or host\\INSTANCE", isRequired: true },
  { name: "MSSQL_DATABASE", title: "Database", description: "The database for calls that name none" },
  { name: "MSSQL_AUTH", title: "Sign-in", description: "sql, which is the default, windows or azure-cli" },
  { name: "MSSQL_USER", title: "Login", description: "Leave it blank to sign in as yourself, with windows or azure-cli" },
  { name: "MSSQL_PASSWORD", title: "Password", description: "If it holds a $, use a password file", isSecret: true },
  { name: "MSSQL_PASSWORD_FILE", title: "Password file", description: "A file that holds only the password", type: "file" },
  {
    name: "MSSQL_TRUST_SERVER_CERTIFICATE",
    title: "Trust any certificate",
    description: "The server's identity is then not checked. Use it only on a network that you trust",
    type: "boolean",
  },
  { name: "MSSQL_MASK_COLUMNS", title: "Masked columns", description: "Columns whose values stay in the database, such as customers.email" },
  { name: "MSSQL_ACCESS_MODE", title: "Access", description: "readonly, which is the default, dml or full" },
];

/**
 * @param {string} version
 * @param {string} platform
 * @returns {object}
 */
function bundle(version, platform) {
  const [system] = platform.split("-");
  const binary = system === "win32" ? "mssql-mcp.exe" : "mssql-mcp";
  const questions = SETTINGS.map(({ name, title, description, type = "string", isRequired, isSecret }) => {
    // A setting with no default and no answer would reach the server as its unreplaced ${…}.
    const unanswered = type === "boolean" ? false : "";
    return [name, { type, title, description, required: isRequired, sensitive: isSecret, default: unanswered }];
  });
  return {
    manifest_version: "0.3",
    name: "mssql-mcp",
    display_name: TITLE,
    version,
    description: DESCRIPTION,
    author: { name: "The mssql-mcp authors" },
    license: "MIT",
    compatibility: { platforms: [system] },
    tools_generated: true,
    server: {
      type: "binary",
      entry_point: binary,
      mcp_config: {
        command: `\${__dirname}/${binary}`,
        env: Object.fromEntries(SETTINGS.map(({ name }) => [name, `\${user_config.${name}}`])),
      },
    },
    user_config: Object.fromEntries(questions),
  };
}

/**
 * @param {string} version
 * @param {string} repository
 * @returns {object}
 */
function registry(version, repository) {
  const environmentVariables = SETTINGS.map(({ name, description, type, isRequired, isSecret }) => {
    return { name, description, format: type === "file" ? "filepath" : type, isRequired, isSecret };
  });
  return {
    $schema: "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
    name: `io.github.${repository}`,
    title: TITLE,
    description: DESCRIPTION,
    version,
    repository: { url: `https://github.com/${repository}`, source: "github" },
    packages: [{ registryType: "npm", identifier: "mssql-mcp-rs", version, transport: { type: "stdio" }, environmentVariables }],
  };
}

const [kind, version, subject] = process.argv.slice(2);
const manifest = kind === "bundle" ? bundle(version, subject) : registry(version, subject);
console.log(JSON.stringify(manifest, null, 2));
