name: SQL Server
version: 1.0.0
schema: v1
mcpServers:
  - name: mssql
    command: "/path/to/mssql-mcp"
    args: []
    env:
      MSSQL_HOST: "localhost,1433"
      MSSQL_DATABASE: "your_database"
      MSSQL_USER: "your_login"
      MSSQL_PASSWORD_FILE: "/path/to/password.txt"
