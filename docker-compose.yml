# NATS, MinIO and a container for each service. docs/deployment.md lists the variables.
#
#   export LAKEMILL_NATS_TOKEN=$(openssl rand -hex 16) MINIO_ROOT_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --build --wait --scale table-writer=3
name: lakemill

x-environment: &environment
  LAKEMILL_NATS: nats://nats:4222
  LAKEMILL_NATS_TOKEN: ${LAKEMILL_NATS_TOKEN:?set it to a secret that NATS clients must give}
  LAKEMILL_WAREHOUSE: s3://lake/warehouse
  LAKEMILL_HTTP_HOST: 0.0.0.0
  LAKEMILL_HTTP_PORT: "8181"
  LAKEMILL_HTTP_TOKEN: ${LAKEMILL_HTTP_TOKEN:-${LAKEMILL_NATS_TOKEN}}
  LAKEMILL_DATA: /scratch
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: &s3-user ${MINIO_ROOT_USER:-lakemill}
  AWS_SECRET_ACCESS_KEY: &s3-password ${MINIO_ROOT_PASSWORD:?set it to a secret of at least 8 characters}

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 30s

# No service has a name, and only the gateway a port on the host, so each can be scaled.
x-service: &service
  # The Alpine image, whose shell runs the scripts in HOOKS_DIR.
  image: ${LAKEMILL_IMAGE:-lakemill:local}
  environment: *environment
  depends_on:
    nats: {condition: service_healthy}
    minio: {condition: service_healthy}
  healthcheck:
    <<: *check
    test: [CMD, lakemill, healthcheck]
  # A halt ends writers and optimizers with status 3. Started again, they wait for `lakemill resume`.
  restart: unless-stopped
  # SIGTERM commits what is in hand, which may take 25 s.
  stop_grace_period: 30s
  mem_limit: 768m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes: [/scratch]

services:
  nats:
    image: ${NATS_IMAGE:-nats:2.15.3-alpine}
    command: [nats-server, --config, /etc/nats/lakemill.conf, --store_dir, /data, --addr, 0.0.0.0, --port, "4222", --http_port, "8222"]
    environment:
      # NATS parses the value, and without the inner quotes would take some tokens for numbers.
      NATS_TOKEN: '"${LAKEMILL_NATS_TOKEN}"'
    ports: ["127.0.0.1:${NATS_PORT:-4222}:4222"]
    volumes:
      - ./deployments/compose/nats.conf:/etc/nats/lakemill.conf:ro
      - nats:/data
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    restart: unless-stopped

  minio:
    # MinIO's own image is no longer published. This fork keeps its command, variables and routes.
    image: ${MINIO_IMAGE:-pgsty/silo:RELEASE.2026-10-26T00-00-00Z}
    command: [server, --address, "0.0.0.0:9000", /data]
    environment:
      MINIO_ROOT_USER: *s3-user
      MINIO_ROOT_PASSWORD: *s3-password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:${MINIO_PORT:-9000}:9000"]
    volumes: ["minio:/data"]
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:9000/minio/health/cluster"]
    restart: unless-stopped

  config-resolver:
    <<: *service
    # The other services use the image that this one builds.
    build: {context: ., dockerfile: deployments/Dockerfile}
    command: [config-resolver, --config, /etc/lakemill/lakemill.properties]
    volumes:
      - /scratch
      - ${SETTINGS_FILE:-./deployments/compose/lakemill.properties}:/etc/lakemill/lakemill.properties:ro

  table-writer:
    <<: *service
    command: [table-writer]
    environment:
      <<: *environment
      LAKEMILL_HASH_KEY: ${LAKEMILL_HASH_KEY:-}
      LAKEMILL_SCHEMA_REGISTRY: ${LAKEMILL_SCHEMA_REGISTRY:-}

  failure-monitor:
    <<: *service
    command: [failure-monitor]

  avro-optimizer:
    <<: *service
    command: [avro-optimizer]

  gateway:
    <<: *service
    command: [gateway, --public-url, "http://127.0.0.1:${GATEWAY_PORT:-8181}", --public-s3-url, "http://127.0.0.1:${MINIO_PORT:-9000}"]
    environment:
      <<: *environment
      LAKEMILL_HTTP_READ_TOKEN: ${LAKEMILL_HTTP_READ_TOKEN:-}
      LAKEMILL_HTTP_INGEST_TOKEN: ${LAKEMILL_HTTP_INGEST_TOKEN:-}
    # For more than one replica, give a range of ports here.
    ports: ["127.0.0.1:${GATEWAY_PORT:-8181}:8181"]

  hook-runner:
    <<: *service
    command: [hook-runner, --hooks-dir, /etc/lakemill/hooks]
    # Reaps the processes that exec: hooks leave behind.
    init: true
    environment:
      <<: *environment
      LAKEMILL_HOOK_HOSTS: ${LAKEMILL_HOOK_HOSTS:-}
      LAKEMILL_HOOK_SECRET: ${LAKEMILL_HOOK_SECRET:-}
    volumes:
      - /scratch
      - ${HOOKS_DIR:-./deployments/compose/hooks}:/etc/lakemill/hooks:ro

  # Runs only with `--profile postgres`. Further replicas are spares.
  postgres-source:
    <<: *service
    profiles: [postgres]
    command: [postgres-source]
    # The name of the host, for a database that runs there.
    extra_hosts: ["host.docker.internal:host-gateway"]
    environment:
      <<: *environment
      LAKEMILL_POSTGRES: ${LAKEMILL_POSTGRES:-}
      LAKEMILL_POSTGRES_TABLES: ${LAKEMILL_POSTGRES_TABLES:-}
      LAKEMILL_POSTGRES_NAMESPACE: ${LAKEMILL_POSTGRES_NAMESPACE:-}
      LAKEMILL_POSTGRES_SLOT: ${LAKEMILL_POSTGRES_SLOT:-}
      LAKEMILL_POSTGRES_PUBLICATION: ${LAKEMILL_POSTGRES_PUBLICATION:-}

volumes:
  nats:
  minio:
