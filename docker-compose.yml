# The whole stack on one host. docs/deploy.md shows how to write the three secrets that it needs to .env.
name: densewatch

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-densewatch: &densewatch
  <<: *service
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  depends_on:
    topics:
      condition: service_completed_successfully

x-kafka-client: &kafka-client
  DENSEWATCH_BROKERS: kafka:9092
  DENSEWATCH_GROUP: densewatch

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  kafka:
    <<: *service
    image: &kafka-image apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,HOST://0.0.0.0:29092,CONTROLLER://localhost:19092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19092
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:29092:29092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "9092"]

  topics:
    <<: *service
    image: *kafka-image
    restart: "no"
    command:
      - sh
      - -ec
      - >-
        for topic in demo routers; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists
        --topic $$topic --partitions 4 --config retention.ms=86400000;
        done
    depends_on:
      kafka:
        condition: service_healthy

  worker:
    <<: *densewatch
    command: [worker]
    environment:
      <<: *kafka-client
      DENSEWATCH_TOPIC: demo,routers
    volumes: ["state:/var/lib/densewatch"]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'find "$$DENSEWATCH_STATE_DIR/heartbeat" -mmin -1 | grep -q .']

  api:
    <<: *densewatch
    command: [api]
    environment:
      <<: *kafka-client
      DENSEWATCH_HOST: 0.0.0.0
      DENSEWATCH_PUBLIC_URL: http://localhost:8080
      DENSEWATCH_ALERTMANAGER: http://alertmanager:9093
      DENSEWATCH_READ_TOKEN: ${READ_TOKEN:?write it to .env, as docs/deploy.md shows}
      DENSEWATCH_WRITE_TOKEN: ${WRITE_TOKEN:?write it to .env, as docs/deploy.md shows}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["state:/var/lib/densewatch"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/healthz')"]

  traffic:
    <<: *densewatch
    command: [traffic, --brokers, "kafka:9092", --topic, demo]

  goflow2:
    <<: *service
    profiles: [goflow2]
    image: netsampler/goflow2:v2.2.6
    command:
      - -listen=netflow://:2055,sflow://:6343
      - -format=bin
      - -transport=kafka
      - -transport.kafka.brokers=kafka:9092
      - -transport.kafka.topic=routers
      - -transport.kafka.flushfreq=1s
    ports:
      - ${COLLECTOR_ADDRESS:-127.0.0.1}:2055:2055/udp
      - ${COLLECTOR_ADDRESS:-127.0.0.1}:6343:6343/udp
    depends_on:
      topics:
        condition: service_completed_successfully
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/metrics"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [read_token]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.2.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?write it to .env, as docs/deploy.md shows}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

secrets:
  read_token:
    environment: READ_TOKEN

volumes:
  alertmanager:
  grafana:
  kafka:
  prometheus:
  state:
