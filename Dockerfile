# The relay's image. docker-compose.yml runs it beside Postgres; see docs/self-hosting.md.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
ARG CARGO_PROFILE=release
WORKDIR /source
COPY . .
# Gigabytes of intermediate files are removed in the same step, so that no layer keeps them.
RUN cargo install --locked --path relay --profile "${CARGO_PROFILE}" --root /installed --target-dir /tmp/target \
    && rm -rf /tmp/target "${CARGO_HOME}/registry/src"

FROM ${RUNTIME_IMAGE}
COPY --from=build /installed/bin/hive-relay /usr/local/bin/hive-relay
USER 10001:10001
ENV HIVE_LISTEN=0.0.0.0:7878
EXPOSE 7878
HEALTHCHECK --interval=5s --timeout=6s --start-period=60s CMD ["hive-relay", "health"]
ENTRYPOINT ["hive-relay"]
