# A scheduler, two workers and one job. JOB_DIR is a folder that holds job.toml and the data.
#   export JOB_DIR=/srv/churn JOB_USER="$(id -u):$(id -g)"
#   docker build -f deploy/Dockerfile -t distsel:0.1.0 .
#   docker compose -f deploy/compose.yaml run --rm job
#   docker compose -f deploy/compose.yaml down
name: distsel

x-container: &container
  image: distsel:0.1.0
  pull_policy: never
  user: ${JOB_USER:-10001:10001}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [cluster]
  volumes:
    - type: bind
      source: ${JOB_DIR:?set JOB_DIR to the folder that holds job.toml}
      target: /job
    - type: volume
      target: /tmp

services:
  scheduler:
    <<: *container
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:8787"]
    volumes:
      - type: volume
        target: /tmp

  worker:
    <<: *container
    command:
      - dask
      - worker
      - tcp://scheduler:8786
      - --nthreads=1
      - --memory-limit=2GB
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: 2
      resources:
        limits:
          memory: 2304M  # the worker and its nanny

  job:
    <<: *container
    command:
      - distsel
      - select
      - /job/job.toml
      - --scheduler=tcp://scheduler:8786
      - --cache=/job/cache
      - --timeout=600
      - --log-format=json
    depends_on: [scheduler, worker]

networks:
  # Whoever reaches the scheduler can run code on the cluster: no port is published, and no route leads in or out.
  cluster:
    internal: true
