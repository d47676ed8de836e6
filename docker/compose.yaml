# The server over HTTP, for a team. With `--profile sample`, also a SQL Server 2022 that holds TestDB.
# With `--profile replicas`, two more that share a Redis. docs/SETUP.md has the commands.
name: mssql-mcp

x-server: &server
  image: mssql-mcp
  # On Docker Hub this name is not ours.
  pull_policy: never
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  extra_hosts: ["host.docker.internal:host-gateway"]
  secrets: [password, http_token]

services:
  # Only this one builds the image, since builds of one tag at the same time can fail.
  mssql-mcp:
    <<: *server
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports: ["127.0.0.1:3333:3333"]
    environment: &settings
      MCP_TRANSPORT: http
      MCP_HTTP_HOST: 0.0.0.0
      MCP_HTTP_ALLOWED_HOSTS: mssql-mcp
      MCP_HTTP_TOKEN_FILE: /run/secrets/http_token
      MSSQL_HOST: ${MSSQL_HOST:-sqlserver}
      MSSQL_DATABASE: ${MSSQL_DATABASE:-TestDB}
      MSSQL_USER: ${MSSQL_USER:-mcp_reader}
      MSSQL_PASSWORD_FILE: /run/secrets/password
      MSSQL_TRUST_SERVER_CERTIFICATE: ${MSSQL_TRUST_SERVER_CERTIFICATE:-false}

  replica-1: &replica
    <<: *server
    profiles: [replicas]
    ports: ["127.0.0.1:3334:3333"]
    depends_on: [mssql-mcp, redis]
    environment:
      <<: *settings
      MCP_HTTP_ALLOWED_HOSTS: replica-1,replica-2
      MSSQL_STATE_URL: redis://redis:6379

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:3335:3333"]

  # It holds rows, so it publishes no port and saves nothing to disk.
  redis:
    profiles: [replicas]
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, volatile-lru]

  sqlserver:
    profiles: [sample]
    extends:
      file: sqlserver.yaml
      service: sqlserver

  seed:
    profiles: [sample]
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    entrypoint: [bash, /seed]
    depends_on:
      sqlserver:
        condition: service_healthy
    secrets: [password]
    environment:
      SQLCMDPASSWORD: ${SA_PASSWORD:-}
    volumes:
      - ./seed:/seed:ro
      - ../test-data/01-init-db.sql:/01-init-db.sql:ro

secrets:
  password:
    environment: MSSQL_PASSWORD
  http_token:
    environment: MCP_HTTP_TOKEN
