# dateline on a Postgres of its own. From the project's root:
#
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > examples/.env
#   docker compose --file examples/compose.yaml up --build --detach
#   docker compose --file examples/compose.yaml exec dateline dateline token --role admin
name: dateline

services:
  dateline:
    build: ..
    environment:
      DATABASE_URL: postgres://dateline:${POSTGRES_PASSWORD:?set it in examples/.env}@postgres/dateline
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      # The generated token secret and checkpoint key.
      - secrets:/data
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:18
    command: [postgres, -c, shared_buffers=1GB, -c, max_wal_size=8GB]
    environment:
      POSTGRES_USER: dateline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in examples/.env}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dateline]
      interval: 2s
      retries: 30
    shm_size: 256mb
    restart: unless-stopped

volumes:
  database:
  secrets:
