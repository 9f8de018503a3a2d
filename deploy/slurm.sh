#!/usr/bin/env bash
#SBATCH --job-name=distsel
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=4G
#SBATCH --time=06:00:00
#
# From a folder that every node sees, with distsel's environment active:
#   sbatch deploy/slurm.sh job.toml
# Each task is a worker with 3 GB of its 4. The rest is for the scheduler and the client, on the first node.
set -euo pipefail

job=${1:?give the TOML file of a job}
private=$(mktemp -d "$PWD/.distsel-cluster-XXXXXX")  # only its owner can read it

stop() {
    for started in ${workers:-} ${scheduler:-}; do  # workers first, so that they can sign off
        kill "$started" 2>/dev/null && wait "$started" || true
    done
    rm -rf "$private"
}
trap stop EXIT
trap 'exit 1' INT TERM

# Other users share the network, and whoever reaches the scheduler can run code as you.
# So every connection must show this certificate, whose key lasts as long as the job.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30 -subj /CN=distsel \
    -keyout "$private/key.pem" -out "$private/cert.pem"
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/cert.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
done

# Dask's own trim threshold slows NumPy threefold; its nanny prefers the values in its environment.
export MALLOC_TRIM_THRESHOLD_=67108864
export MALLOC_MMAP_THRESHOLD_=33554432
# Tasks are sized to fit, and a paused worker has nothing that it could free.
export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False

dask scheduler --protocol tls --host "$SLURMD_NODENAME" --port 0 --scheduler-file "$private/scheduler.json" \
    --no-dashboard --dashboard-address 127.0.0.1:0 &
scheduler=$!

address=
for _ in {1..600}; do
    address=$(grep -so -m 1 'tls://[^"]*' "$private/scheduler.json") && break
    kill -0 "$scheduler" 2>/dev/null || break
    sleep 0.5
done
: "${address:?the scheduler did not start}"

srun --export=ALL --kill-on-bad-exit=0 --wait=0 \
    dask worker "$address" --nthreads 1 --memory-limit 3GB --death-timeout 600 \
    --no-dashboard --dashboard-address 127.0.0.1:0 &
workers=$!

distsel select "$job" --scheduler "$address" --cache "$PWD/cache" --timeout 600 --log-format json
