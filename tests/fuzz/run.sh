#!/usr/bin/env bash
# run.sh BUILD RUNS: runs each fuzzer on that many inputs, from a fixed seed. An input that fails is left in BUILD.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
export build=$1 runs=$2
work=$(mktemp -d)
export work
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{config,control,cleanup}
cp "$here/../../examples/shmbrokerd.json" "$work/config"
cp "$here/control.seed" "$work/control"
seq 1000 1099 >"$work/cleanup/digits"

fuzz() {
  local name=${1##*/fuzz_}
  mkdir -p "$work/$name"
  IPATH_NO_BACKTRACE=1 "$1" -seed=1 -runs="$runs" -max_len=1024 -timeout=20 \
    -artifact_prefix="$build/$name-" "$work/$name" 2>"$work/$name.log" || { tail -n 60 "$work/$name.log" && return 1; }
  echo "fuzz_$name: $(grep DONE "$work/$name.log")"
}
export -f fuzz

# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "$build"/bin/fuzz_* | xargs -d '\n' -n 1 -P "$(nproc)" bash -c 'fuzz "$1"' fuzz
