#!/usr/bin/env bash
# demo.sh [--json]: 4 senders and 3 builders on this machine, without staggering and with it.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
if [[ $* != "" && $* != --json ]]; then
  echo "usage: ./dev demo timeframe [--json]" >&2
  exit 2
fi

# build NAME STAGGER_FACTOR [--json]: leaves the sampler's report in $work/NAME
build() {
  local port topology=$work/topology.json
  port=$(free_port 9)
  sed -e "s/:5500/:$port/; s/:5501/:$((port + 1))/; s/:5502/:$((port + 2))/; s/:5506/:$((port + 6))/" \
    -e "s/\"stagger_factor\": 1.25/\"stagger_factor\": $2/" "$(dirname "$0")/topology.json" >"$topology"
  for index in 0 1 2; do
    start shmtimeframe "$topology" --role builder --index "$index" --check --json >"$work/builder$index"
  done
  for index in 0 1 2 3; do start shmtimeframe "$topology" --role sender --index "$index" >/dev/null; done
  shmtimeframe "$topology" --role sampler "${@:3}" >"$work/$1"
  finish
  local checked
  checked=$(cat "$work"/builder? | number frames_checked)
  echo "$1: $checked frames of 4 x 1 MiB were built, and every byte was checked."
  ((checked == 150))
  (($# > 2)) || cat "$work/$1"
}

build unstaggered 0 "$@"
build staggered 1.25 "$@"
if (($#)); then
  echo "{\"unstaggered\": $(<"$work/unstaggered"), \"staggered\": $(<"$work/staggered")}"
else
  echo "The loopback is no bottleneck, so staggering gains little here. ./dev bench timeframe has slow links."
fi
