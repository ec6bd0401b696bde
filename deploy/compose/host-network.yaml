# For API servers on this machine's loopback, as with kind or an SSH tunnel: in a container's own
# network, 127.0.0.1 is the container. What joins the host's network listens on loopback alone.
services:
  worker:
    network_mode: host
    ports: !reset []
    command: [worker, --listen, "127.0.0.1:9464"]
    environment:
      BROKER_REDIS_URL: redis://broker-worker:${WORKER_PASSWORD}@127.0.0.1:${REDIS_PORT:-6379}/0

  prometheus:
    network_mode: host
    ports: !reset []
    extra_hosts: ["worker:127.0.0.1"]
    command:
      - --config.file=/etc/broker/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
