#!/usr/bin/env bash
# One program runs as source -> relay -> sink over each transport and over mixes. Only topology.json changes.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
export SHMBROKER_MQ_CONFIG=$work/topology.json

# Below the range that the kernel hands out, and with no socket on it now.
free_port() {
  local port
  until port=$((20000 + RANDOM % 10000)) && ! grep -qi ":$(printf %04x "$port") " /proc/net/tcp; do :; done
  echo "$port"
}

# chain FIRST_TRANSPORT SECOND_TRANSPORT
chain() {
  sed -e "s/zeromq/FIRST/; s/shmem/$2/; s/FIRST/$1/" -e "s/:5555/:$(free_port)/; s/:5556/:$(free_port)/" \
    "$(dirname "$0")/topology.json" >"$SHMBROKER_MQ_CONFIG"
  for role in sink relay source; do start transports_device "$role" >"$work/$role"; done
  finish
  printf '    %-9s %-9s %6s %6s %6s\n' "$1" "$2" "$(<"$work/source")" "$(<"$work/relay")" "$(<"$work/sink")"
}

echo "200 events of 1 MiB, each checked at the sink. The numbers are the SDK's copies in each process."
echo "    FIRST HOP NEXT HOP  SOURCE  RELAY   SINK"
for transport in shmem zeromq nanomsg ofi; do chain "$transport" "$transport"; done
chain zeromq shmem
chain ofi shmem
chain shmem nanomsg
