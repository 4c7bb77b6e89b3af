#!/usr/bin/env bash
# Usage: shmctl run -- ./run.sh FOLDER [N]
set -euo pipefail
folder=${1:?usage: shmctl run -- run.sh FOLDER [N]}
count=${2:-100000}

# Each writes its status to one pipe, so the first failure is seen in whatever order they end.
# The others then end with the private daemon.
start() { if "$@" >&3; then echo 0; else echo "$?"; fi & }
exec 3>&1
exec 4< <(
  start "$folder/source" "$count"
  start "$folder/filter"
  start "$folder/sink" "$count"
  start "$folder/monitor"
)
for _ in 1 2 3 4; do
  read -r status <&4
  ((status == 0)) || exit "$status"
done
