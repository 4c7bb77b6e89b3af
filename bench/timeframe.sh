#!/usr/bin/env bash
# 4 senders and 3 builders, each in a network namespace, on a bridge whose ports are slow and have small buffers.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")

usage() {
  echo "usage: ./dev bench timeframe [--frames 80] [--rate 4] [--link 100mbit] [--buffer 64kb] [--congestion cubic]"
  echo "                             [--size 1700000] [--transport zeromq] [--factor F] [--runs 5] [--plot FILE.svg]"
}
declare -A option=([frames]=80 [rate]=4 [link]=100mbit [buffer]=64kb [congestion]=cubic [transport]=zeromq
  [size]=1700000 [factor]="" [runs]=5 [plot]="")
words=("$@")
while (($#)); do
  if [[ $1 == -h || $1 == --help ]]; then usage && exit 0; fi
  if [[ $# == 1 || $1 != --?* || ! -v option[${1#--}] ]]; then usage >&2 && exit 2; fi
  option[${1#--}]=$2
  shift 2
done

if (($$ != 1)) || [[ ! -v SHMBENCH_IS_INSIDE ]]; then
  if ! unshare --net ip link add switch type bridge 2>/dev/null; then
    echo "bench: cannot make a network namespace with a bridge; run this as root" >&2
    exit 1
  fi
  # The end of the namespace's first process ends all the others, and their networks with them.
  SHMBENCH_IS_INSIDE=1 exec unshare --net --pid --fork --kill-child --mount-proc "$0" "${words[@]}"
fi
# shellcheck source=examples/common.sh
source "$here/../examples/common.sh"
trap 'exit 130' INT TERM
export TMPDIR=$work

declare -A holder
senders=(10 11 12 13) builders=(20 21 22) # the last bytes of their addresses
on() { nsenter --net --target "${holder[$1]}" "${@:2}"; }

add_host() {
  mkfifo "$work/ready$1"
  # shellcheck disable=SC2016 # for the inner shell
  unshare --net sh -c 'echo >"$0" && exec sleep infinity' "$work/ready$1" &
  holder[$1]=$!
  read -r <"$work/ready$1"
  ip link add "port$1" type veth peer name card netns "${holder[$1]}"
  ip link set "port$1" master switch up
  on "$1" ip address add "10.0.0.$1/32" dev card
  # Packets as large as jumbo frames, so that the buffer holds as many as a switch's would.
  on "$1" ip link set card gso_max_size 9000 up
  on "$1" ip route add 10.0.0.0/24 dev card congctl "${option[congestion]}"
  # A card holds its own host back, where a switch can only drop.
  on "$1" tc qdisc add dev card root tbf rate "${option[link]}" burst 64kb limit 32mb
  tc qdisc add dev "port$1" root tbf rate "${option[link]}" burst 64kb limit "${option[buffer]}"
}

retransmissions() {
  for host in "${senders[@]}"; do on "$host" cat /proc/net/snmp; done | awk '/^Tcp: [0-9]/ { sum += $13 } END { print sum }'
}

largest() { while read -r line; do number "$1" <<<"$line"; done | sort -n | tail -n 1; }

row() { printf '%-14s %6s %8s %8s %9s %9s %9s %9s\n' "$@"; }

# middle NAME COLUMN: the median row of the runs of that name, when they are sorted by that column.
middle() { grep "^$1" "$work/rows" | sort -n -k "$2,$2" | sed -n "$(((option[runs] + 1) / 2))p"; }

medians() { for column in {2..8}; do middle "$1" "$column" | awk "{ print \$$column }"; done; }

# typical NAME: the report of the run whose interval RMS is the median.
typical() { echo "$work/$(middle "$1" 5 | cut -d' ' -f1)"; }

# measure NAME STAGGER_FACTOR: an empty factor leaves the default
measure() {
  local topology=$work/topology.json before index
  cat >"$topology" <<END
{"sampler": {"address": "10.0.0.1:5000", "reports": "10.0.0.1:5001", "part_size": ${option[size]},
             "rate": ${option[rate]}, "frames": ${option[frames]}, "warm_up_frames": 20},
 "senders": [$(printf '"10.0.0.%s:5000",' "${senders[@]}")], "builders": [$(printf '"10.0.0.%s:5000",' "${builders[@]}")],
 "transport": "${option[transport]}", ${2:+\"stagger_factor\": $2,} "heartbeat_timeout_ms": 5000, "frame_timeout_ms": 20000}
END
  before=$(retransmissions)
  for index in "${!builders[@]}"; do
    start on "${builders[index]}" shmctl run -- shmtimeframe "$topology" --role builder --index "$index" --check --json \
      >"$work/builder$index"
  done
  for index in "${!senders[@]}"; do
    start on "${senders[index]}" shmctl run -- shmtimeframe "$topology" --role sender --index "$index" --json \
      >"$work/sender$index"
  done
  shmtimeframe "$topology" --role sampler --json >"$work/$1"
  finish
  row "$1" "$(cat "$work"/builder? | number frames_checked)" \
    $(($(number build_time_p50_us <"$work/$1") / 1000)) $(($(number build_time_p99_us <"$work/$1") / 1000)) \
    "$(number interval_rms_us <"$work/$1")" $(($(retransmissions) - before)) \
    $(($(cat "$work"/sender? | largest peak_resident_bytes) / 1000000)) \
    $(($(cat "$work"/builder? | largest peak_resident_bytes) / 1000000)) | tee -a "$work/rows"
}

ip link add switch type bridge
ip address add 10.0.0.1/24 dev switch
ip link set switch up
for host in "${senders[@]}" "${builders[@]}"; do add_host "$host"; done

echo "${option[frames]} frames of 4 x ${option[size]} B, ${option[rate]} a second, over ${option[transport]} and ${option[congestion]}." \
  "Links of ${option[link]} with buffers of ${option[buffer]}. The times leave out the first 20."
echo "               FRAMES BUILDING TIME, ms  INTERVAL  SEGMENTS  PEAK RESIDENT MB OF"
echo "                BUILT      p50      p99   RMS, us    RESENT  A SENDER A BUILDER"
for ((run = 1; run <= option[runs]; ++run)); do
  measure "unstaggered-$run" 0
  measure "staggered-$run" "${option[factor]}"
done
echo "The median of each column:"
for name in unstaggered staggered; do
  mapfile -t figures < <(medians "$name")
  row "$name" "${figures[@]}"
done
echo "The senders' transfer times in the last run, in us:" \
  "$(for file in "$work"/sender?; do number transfer_time_us <"$file"; done | xargs)"
[[ -z ${option[plot]} ]] ||
  awk -f "$here/timeframe_plot.awk" "$(typical unstaggered)" "$(typical staggered)" >"${option[plot]}"
