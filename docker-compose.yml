# hstar, Prometheus and Grafana, with one profile for the server behind them:
#
#   docker compose --profile demo up        a simulated server and simulated agents
#   docker compose --profile ollama up      or llamacpp, or vllm; each asks for an NVIDIA GPU
#   HSTAR_UPSTREAM=http://host.docker.internal:11434 docker compose up     a server on the host
#
# On Linux, a server on the host must listen on the Docker bridge, not only on loopback.
# Every port is published on loopback only. See docs/reference/deployment.md.
name: hstar

x-hstar: &hstar
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Whichever server runs answers at backend:8080.
x-backend: &backend
  networks:
    default:
      aliases: [backend]

x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, count: all, capabilities: [gpu] }

services:
  hstar:
    <<: *hstar
    environment:
      HSTAR_CONFIG: /etc/hstar/hstar.yaml
      HSTAR_UPSTREAM: ${HSTAR_UPSTREAM:-http://backend:8080}
      HSTAR_UPSTREAM_API_KEY:
      HSTAR_STORE_URL:
    ports: ["127.0.0.1:8484:8484"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - ./config/compose.yaml:/etc/hstar/hstar.yaml:ro
      - state:/var/lib/hstar
    stop_grace_period: 70s # longer than drain_seconds
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      # Anyone who reaches the port may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/performance.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

  ollama:
    <<: [*backend, *gpu]
    profiles: [ollama]
    image: ollama/ollama:latest
    environment:
      OLLAMA_HOST: 0.0.0.0:8080
      OLLAMA_CONTEXT_LENGTH: ${WINDOW:-32768}
      OLLAMA_KEEP_ALIVE: "-1" # unloading the model would empty its cache
    volumes: ["ollama:/root/.ollama"]
    restart: unless-stopped

  llamacpp:
    <<: [*backend, *gpu]
    profiles: [llamacpp]
    image: ghcr.io/ggml-org/llama.cpp:server-cuda
    command: >-
      --host 0.0.0.0 --port 8080 --jinja --parallel 1 --n-gpu-layers 999
      --ctx-size ${WINDOW:-32768} --hf-repo ${MODEL:-Qwen/Qwen3-4B-GGUF}
    volumes: ["models:/root/.cache"]
    restart: unless-stopped

  vllm:
    <<: [*backend, *gpu]
    profiles: [vllm]
    image: vllm/vllm-openai:latest
    command: >-
      ${MODEL:-Qwen/Qwen3-4B} --host 0.0.0.0 --port 8080 --max-model-len ${WINDOW:-32768}
      --enable-prompt-tokens-details --enable-per-request-metrics
      --enable-auto-tool-choice --tool-call-parser hermes --reasoning-parser qwen3
    shm_size: 4gb
    volumes: ["models:/root/.cache"]
    restart: unless-stopped

  demo-backend:
    <<: [*hstar, *backend]
    profiles: [demo]
    command: demo --backend-only --host 0.0.0.0 --port 8080
    healthcheck: { disable: true }

  demo-traffic:
    <<: *hstar
    profiles: [demo]
    command: demo --drive http://hstar:8484
    healthcheck: { disable: true }
    depends_on:
      hstar: { condition: service_healthy }
      demo-backend: { condition: service_started }
    restart: on-failure

volumes:
  state:
  prometheus:
  ollama:
  models:
