# A relay and its Postgres. No edit is needed; docs/self-hosting.md lists the variables that .env can set.
#
#   docker compose up -d
#   docker compose exec relay hive-relay invite --vault payments --public-url https://HOST:7878
services:
  relay:
    build:
      context: ${HIVE_BUILD_CONTEXT:-.}
      dockerfile: ${HIVE_DOCKERFILE:-Dockerfile}
      args:
        - RUST_IMAGE=${HIVE_RUST_IMAGE:-rust:1.95-bookworm}
        - RUNTIME_IMAGE=${HIVE_RUNTIME_IMAGE:-debian:bookworm-slim}
        - CARGO_PROFILE=${HIVE_CARGO_PROFILE:-release}
    environment:
      DATABASE_URL: postgres:///hive?user=hive&host=/run/postgresql
      HIVE_TLS_SELF_SIGNED: ${HIVE_TLS_SELF_SIGNED:-true}
      # These pass through only when they are set.
      HIVE_PUBLIC_URL:
      HIVE_BEHIND_PROXY:
      HIVE_RETENTION:
      HIVE_RATE_LIMIT:
      HIVE_FILE_QUOTA:
      HIVE_TASK_TIMEOUT:
      HIVE_LOG:
      HIVE_LOG_FORMAT:
    ports:
      - "${HIVE_PUBLISH:-7878}:7878"
    volumes:
      - socket:/run/postgresql:ro
      # Archives of the connector for other platforms, which the relay hands out too.
      - ./deploy/connectors:/connectors:ro
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # It is on no network, and only the relay shares its socket, so there is no password to keep.
  postgres:
    image: ${HIVE_POSTGRES_IMAGE:-postgres:17-bookworm}
    # The terse log leaves out details, which could quote an entry.
    command: postgres -c shared_buffers=${HIVE_POSTGRES_CACHE:-256MB} -c max_wal_size=2GB -c log_error_verbosity=terse
    network_mode: none
    environment:
      POSTGRES_USER: hive
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - data:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    healthcheck:
      # Over loopback, because the temporary server of the first start answers on the socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=hive"]
      interval: 3s
      start_period: 2m
    restart: unless-stopped
    shm_size: 256mb
    stop_signal: SIGINT
    stop_grace_period: 1m

volumes:
  data:
  socket:
