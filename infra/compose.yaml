# Prefect with PostgreSQL, Ray and an S3 server on one machine. infra/README.md says how to make the passwords.
name: tapetum

x-tapetum: &tapetum
  image: tapetum:${TAPETUM_TARGET:-cpu}
  build:
    context: ..
    dockerfile: infra/Dockerfile
    target: ${TAPETUM_TARGET:-cpu}
  init: true
  restart: unless-stopped

x-keys: &keys
  AWS_ACCESS_KEY_ID: tapetum
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in infra/.env}

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_TOKEN:?set it in infra/.env}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect:
    <<: *tapetum
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?set it in infra/.env}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in infra/.env}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/tapetum/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:4200/api/health"]
      interval: 5s
      retries: 60

  # Only the S3 port listens beyond the container: SeaweedFS's others take no password.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]

  # A Ray driver must be on a Ray node, so the Prefect worker shares the head's container.
  head:
    <<: *tapetum
    command:
      - bash
      - -c
      - |
        ray start --head --num-cpus=0 --include-dashboard=false --block &
        prefect worker start --pool tapetum --type process &
        wait -n
    shm_size: 2gb
    environment:
      <<: [*keys, *ray]
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in infra/.env}
      RAY_ADDRESS: head:6379
      TAPETUM_STORE: s3://tapetum/store
    volumes: ["./fleet.toml:/home/tapetum/fleet.toml:ro"]
    depends_on:
      prefect: {condition: service_healthy}
      s3: {condition: service_started}

  worker:
    <<: *tapetum
    command: ray start --address=head:6379 --block
    shm_size: 2gb
    environment: *ray
    depends_on: [head]

volumes:
  postgres:
  s3:
