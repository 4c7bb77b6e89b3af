#!/usr/bin/env bash
# One program runs as source -> relay -> sink over each transport and over mixes. Only topology.json changes.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
export SHMBROKER_MQ_CONFIG=$work/topology.json

# chain FIRST_TRANSPORT SECOND_TRANSPORT
chain() {
  local port transport
  for transport; do
    if [[ $transport =~ nanomsg|ofi ]] && ! compgen -G "$(dirname "$(command -v shmctl)")/../lib*/shmbroker/$transport-*" >/dev/null; then
      printf '    %-9s %-9s the plugin %s is not built\n' "$1" "$2" "$transport"
      return
    fi
  done
  port=$(free_port 2)
  sed -e "s/zeromq/FIRST/; s/shmem/$2/; s/FIRST/$1/" -e "s/:5555/:$port/; s/:5556/:$((port + 1))/" \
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
