# From the repository's root: docker build -f docker/Dockerfile -t mssql-mcp .
# For both architectures, use `docker buildx build --platform linux/amd64,linux/arm64` with the same arguments.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin mssql-mcp

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/mssql-mcp /usr/local/bin/
USER 65532:65532
EXPOSE 3333
HEALTHCHECK --interval=30s --timeout=5s CMD ["mssql-mcp", "health"]
ENTRYPOINT ["mssql-mcp"]
