# The relay's image, from the archives of a release, which are the build's context. It hands out every connector there.
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUNTIME_IMAGE} AS unpack
COPY hive-relay-*-linux-gnu.tar.gz /archives/
RUN tar -xzf "/archives/hive-relay-$(uname -m)-unknown-linux-gnu.tar.gz" --strip-components 1 -C /archives

FROM ${RUNTIME_IMAGE}
COPY --from=unpack /archives/hive-relay /usr/local/bin/hive-relay
COPY hive-connector-*.tar.gz hive-connector-*.zip /usr/local/share/hive-connectors/
USER 10001:10001
ENV HIVE_LISTEN=0.0.0.0:7878 HIVE_CONNECTORS_DIR=/connectors:/usr/local/share/hive-connectors
EXPOSE 7878
HEALTHCHECK --interval=5s --timeout=6s --start-period=60s CMD ["hive-relay", "health"]
ENTRYPOINT ["hive-relay"]
