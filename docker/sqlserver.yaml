# SQL Server's Developer edition, for the two Compose files. Starting it accepts Microsoft's licence terms.
services:
  sqlserver:
    image: mcr.microsoft.com/mssql/server:${SQL_SERVER_VERSION:-2022}-latest
    platform: linux/amd64
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_SA_PASSWORD: ${SA_PASSWORD:-}
    healthcheck:
      test: ["CMD-SHELL", '/opt/mssql-tools18/bin/sqlcmd -C -U sa -P "$$MSSQL_SA_PASSWORD" -Q "SELECT 1"']
      interval: 5s
      retries: 40
