name: SQL Server
version: 1.0.0
schema: v1
mcpServers:
  - name: mssql
    command: "/path/to/mssql-mcp"
    args: ["--config","/path/to/connections.toml"]
