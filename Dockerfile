FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /installed

FROM debian:bookworm-slim AS base
# Debian drops a version from its mirrors when it patches it, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data dateline \
    && install --directory --owner dateline --group dateline --mode 0700 /data
COPY --from=build /installed/bin/dateline /usr/local/bin/dateline
ENV DATELINE_DATA_DIR=/data DATELINE_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
HEALTHCHECK --start-period=60s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["dateline"]
CMD ["serve"]

# `--target standalone` adds Postgres, for running with no DATABASE_URL.
FROM base AS standalone
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-15 \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM base AS service
USER 10001:10001
