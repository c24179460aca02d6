# Put FLYERKIT_ADMIN_KEY, POSTGRES_PASSWORD and any other settings in a .env file, then: docker compose up --build
name: flyerkit

x-logging: &logging
  driver: local  # unlike the default, it rotates

x-flyerkit: &flyerkit
  build: .
  init: true
  logging: *logging
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  environment: &environment
    FLYERKIT_DATA_DIR: /data
    FLYERKIT_DATABASE_URL: ${FLYERKIT_DATABASE_URL:-postgresql://flyerkit@postgres/flyerkit}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    FLYERKIT_REDIS_URL: ${FLYERKIT_REDIS_URL:-redis://redis:6379/0}
  volumes:
    - files:/data
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  postgres:
    image: postgres:15
    shm_size: 1gb  # parallel queries need more than Docker's 64 MB
    logging: *logging
    restart: unless-stopped
    environment:
      POSTGRES_USER: flyerkit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, flyerkit]
      interval: 5s
      retries: 20

  redis:
    image: redis:7
    logging: *logging
    restart: unless-stopped
    # Redis holds nothing that the database cannot give again. Under pressure it evicts the cache, not the queue.
    command: [redis-server, --save, "", --maxmemory, 512mb, --maxmemory-policy, volatile-lru]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  migrate:
    <<: *flyerkit
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *flyerkit
    command: [api, --host, 0.0.0.0]
    environment:
      <<: *environment
      FLYERKIT_ADMIN_KEY: ${FLYERKIT_ADMIN_KEY:?set FLYERKIT_ADMIN_KEY}
    ports:
      - ${FLYERKIT_LISTEN:-127.0.0.1:8000}:8000
    healthcheck:
      # Ready means that the database, the broker, a worker and a scheduler all answer.
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *flyerkit
    command: [worker]

  scheduler:
    <<: *flyerkit
    command: [scheduler]

volumes:
  database:
  files:
