# One host on PostgreSQL, for a Talon of your own. This file has never been run.
#
#   mkdir config && echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" > .env
#   docker compose run --rm talon-imessage init --namespace NAME --public-url http://this-machine:8787
#   docker compose up -d
#   docker compose exec -e TALON_TOKEN talon-imessage talon-imessage connect --talon URL --agent NAME
#
# User 1000 must own the folder config. The port is published on loopback only, so put a proxy in front of it.
services:
  talon-imessage:
    build: .
    init: true
    restart: unless-stopped
    # Calls in flight get 20 s.
    stop_grace_period: 30s
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["./config:/config", "data:/data"]
    environment:
      TALON_IMESSAGE_DATABASE: postgres://imessage:${POSTGRES_PASSWORD:?set it in .env}@postgres/imessage
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: imessage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, imessage]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:
