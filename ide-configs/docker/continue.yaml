name: SQL Server
version: 1.0.0
schema: v1
mcpServers:
  - name: mssql
    command: "docker"
    args: ["run","-i","--rm","--env-file","/path/to/mssql.env","mssql-mcp"]
