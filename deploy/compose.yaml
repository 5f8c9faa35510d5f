# The whole stack on one host. From the project's root:
#
#   export SQL_PASSWORD=... API_TOKEN=...
#   docker compose -f deploy/compose.yaml up --build
#
# The web UI is then at http://127.0.0.1:9937 and nsqadmin at http://127.0.0.1:4171.

services:
  scheduler:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      API_TOKEN: ${API_TOKEN:?choose a token for the API}
      LOOKUPD_HTTP_ADDRESSES: nsqlookupd:4161
      NODE_NAME: scheduler
      SQL_HOST: mariadb
      SQL_USER: scheduler
      SQL_PASSWORD: ${SQL_PASSWORD:?choose a password for the database}
    ports:
      - 127.0.0.1:9937:9937
    depends_on:
      mariadb:
        condition: service_healthy
      nsqd:
        condition: service_started
    # Reaps what scripts leave behind.
    init: true
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # Longer than SHUTDOWN_GRACE.
    stop_grace_period: 90s
    restart: unless-stopped

  mariadb:
    image: mariadb:10.11
    environment:
      MARIADB_DATABASE: scheduler
      MARIADB_USER: scheduler
      MARIADB_PASSWORD: ${SQL_PASSWORD:?choose a password for the database}
      MARIADB_RANDOM_ROOT_PASSWORD: "yes"
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 5s
      retries: 24
    volumes:
      - mariadb:/var/lib/mysql
    restart: unless-stopped

  nsqlookupd:
    image: nsqio/nsq:v1.3.0
    command: [/nsqlookupd]
    restart: unless-stopped

  nsqd:
    image: nsqio/nsq:v1.3.0
    command:
      - /nsqd
      - --lookupd-tcp-address=nsqlookupd:4160
      - --broadcast-address=nsqd
      - --data-path=/data
    ports:
      - 127.0.0.1:4150:4150
      - 127.0.0.1:4151:4151
    volumes:
      - nsqd:/data
    restart: unless-stopped

  nsqadmin:
    image: nsqio/nsq:v1.3.0
    command: [/nsqadmin, "--lookupd-http-address=nsqlookupd:4161"]
    ports:
      - 127.0.0.1:4171:4171
    restart: unless-stopped

volumes:
  mariadb:
  nsqd:
