# From the repository's root: docker build -f docker/Dockerfile -t mssql-mcp .
# For both architectures, use `docker buildx build --platform linux/amd64,linux/arm64` with the same arguments.
FROM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin mssql-mcp \
    && install -D target/release/mssql-mcp "/$TARGETARCH/bin/mssql-mcp"

FROM debian:bookworm-slim
ARG TARGETARCH
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/*
# A release replaces the first stage with a folder of its own binaries and their notices.
COPY --from=build /$TARGETARCH/ /usr/local/
COPY docker/health /usr/local/bin/mssql-mcp-health
USER 65532:65532
EXPOSE 3333
HEALTHCHECK --interval=30s --timeout=5s CMD ["sh", "/usr/local/bin/mssql-mcp-health"]
ENTRYPOINT ["mssql-mcp"]
