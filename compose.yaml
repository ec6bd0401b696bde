# Redis, a worker and the dashboard on one machine. See docs/operate/deploy.md.
#
#   deploy/compose/init.sh KUBECONFIG [WORKERS_FILE]    # writes .env, with new passwords
#   docker compose up --detach --build
name: kube-broker

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # which rotates its files

# No image is published, so it is built here, and never pulled.
x-broker: &broker
  <<: *service
  build: .
  init: true
  depends_on:
    redis: {condition: service_healthy}

services:
  redis:
    <<: *service
    image: docker.io/library/redis:8
    user: redis
    command: [sh, /etc/broker/redis/start.sh]
    environment:
      BROKER_PREFIX: ${BROKER_PREFIX:-broker}
      WORKER_PASSWORD: ${WORKER_PASSWORD:?run deploy/compose/init.sh}
      CLIENT_PASSWORD: ${CLIENT_PASSWORD:?run deploy/compose/init.sh}
      MONITOR_PASSWORD: ${MONITOR_PASSWORD:?run deploy/compose/init.sh}
      OPERATOR_PASSWORD: ${OPERATOR_PASSWORD:-}  # Without it, there is no operator's user.
      REDISCLI_AUTH: ${MONITOR_PASSWORD:?run deploy/compose/init.sh}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes:
      - redis:/data
      - ./deploy/redis:/etc/broker/redis:ro
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", --user, broker-monitor, ping]
      interval: 5s
      start_period: 5m  # A long append-only file takes a while to load.

  worker:
    <<: *broker
    # The kubeconfig's owner, since no one else may read it.
    user: ${WORKER_USER:?run deploy/compose/init.sh}
    command: [worker, --listen, "0.0.0.0:9464"]
    environment:
      BROKER_REDIS_URL: redis://broker-worker:${WORKER_PASSWORD}@redis:6379/0
      BROKER_PREFIX: ${BROKER_PREFIX:-broker}
      BROKER_CONFIG: /etc/broker/workers.yaml
      KUBECONFIG: /etc/broker/kubeconfig
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      # In the long form, or Docker would make a folder in place of a missing file.
      - type: bind
        source: ${WORKER_KUBECONFIG:-~/.kube/config}
        target: /etc/broker/kubeconfig
        read_only: true
        bind: {create_host_path: false}
      - type: bind
        source: ${WORKER_CONFIG:-./deploy/compose/workers.yaml}
        target: /etc/broker/workers.yaml
        read_only: true
        bind: {create_host_path: false}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:9464/readyz')
      interval: 10s
      timeout: 5s
      start_period: 1m

  dashboard:
    <<: *broker
    command: [dashboard, --listen, "0.0.0.0:8470"]
    environment:
      BROKER_REDIS_URL: redis://broker-monitor:${MONITOR_PASSWORD}@redis:6379/0
      BROKER_PREFIX: ${BROKER_PREFIX:-broker}
      BROKER_USER: ${DASHBOARD_USER:-dashboard}  # It shows the logs that this owner may read.
      BROKER_DASHBOARD_TOKEN: ${BROKER_DASHBOARD_TOKEN:?run deploy/compose/init.sh}
    ports: ["127.0.0.1:8470:8470"]

  # For those with no Prometheus of their own: docker compose --profile prometheus up --detach
  prometheus:
    <<: *service
    profiles: [prometheus]
    image: docker.io/prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/broker/prometheus.yaml
      - --storage.tsdb.path=/prometheus
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./deploy/compose/prometheus.yaml:/etc/broker/prometheus.yaml:ro
      - ./deploy/prometheus/alerts.yaml:/etc/broker/alerts.yaml:ro

volumes:
  redis:
  prometheus:
