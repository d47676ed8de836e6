mcp_servers:
  mssql:
    command: "/path/to/mssql-mcp"
    args: ["--config","/path/to/connections.toml"]
