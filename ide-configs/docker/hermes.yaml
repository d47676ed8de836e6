mcp_servers:
  mssql:
    command: "docker"
    args: ["run","-i","--rm","--env-file","/path/to/mssql.env","mssql-mcp"]
