#!/usr/bin/env bash
# Shows the speed and accuracy targets: bench/all.sh TAILCOST [SCRIPT...]. Run it as root on an idle machine.
# It runs every script, and then exits 1 if a target was missed or a script failed.
set -euo pipefail

tailcost=$(realpath "$1")
shift
cd "$(dirname "$0")"
(($#)) || set -- chain reruns shares lines top state million lint tune agent spread real_load gate boot replay
export PYTHONDONTWRITEBYTECODE=1 PATH=$PATH:/usr/sbin
misses=$(mktemp)
trap 'rm -f "$misses"' EXIT

for script; do
    echo "== $script"
    # In namespaces of its own, nothing that a script pins or attaches outlives it. Only `boot` and `replay` download.
    namespaces=(--mount --net)
    [[ $script != boot && $script != replay ]] || namespaces=(--mount)
    TAILCOST_BENCH_UNSHARED=1 TAILCOST_BENCH_MISSES=$misses \
        unshare "${namespaces[@]}" python3 "$script.py" "$tailcost" ||
        echo "$script: the script failed with status $?, so some targets were not checked" >>"$misses"
done

if [[ -s $misses ]]; then
    echo "== missed"
    cat "$misses"
    exit 1
fi
echo "== every target was met"
