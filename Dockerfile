# The relay's image, compiled from this source. docker-compose.yml runs it beside Postgres; see docs/self-hosting.md.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
ARG CARGO_PROFILE=release
WORKDIR /source
COPY . .
# Gigabytes of intermediate files are removed in the same step, so that no layer keeps them.
RUN cargo build --locked --profile "${CARGO_PROFILE}" --target-dir /tmp/target -p hive-relay -p hive-connector \
    && mkdir /installed && mv /tmp/target/*/hive-relay /tmp/target/*/hive /installed \
    && rm -rf /tmp/target "${CARGO_HOME}/registry/src"

FROM ${RUNTIME_IMAGE}
# The relay hands out the connector that is beside it.
COPY --from=build /installed /usr/local/bin
USER 10001:10001
ENV HIVE_LISTEN=0.0.0.0:7878 HIVE_CONNECTORS_DIR=/connectors
EXPOSE 7878
HEALTHCHECK --interval=5s --timeout=6s --start-period=60s CMD ["hive-relay", "health"]
ENTRYPOINT ["hive-relay"]
