# PostgreSQL in place of MariaDB. From the project's root:
#
#   docker compose -f deploy/compose.yaml -f deploy/compose.postgres.yaml up --build

services:
  scheduler:
    environment:
      SQL_URL: postgresql://scheduler@postgres/scheduler
      PGPASSWORD: ${SQL_PASSWORD:?choose a password for the database}
    depends_on: !override
      postgres:
        condition: service_healthy
      nsqd:
        condition: service_started

  mariadb:
    profiles: [unused]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: scheduler
      POSTGRES_PASSWORD: ${SQL_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=scheduler]
      interval: 5s
      retries: 24
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

volumes:
  postgres:
