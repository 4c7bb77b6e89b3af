#!/usr/bin/env bash
# run.sh BUILD RUNS: runs each fuzzer from a fixed seed. An input that fails is left in BUILD.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{config,control,cleanup}
cp "$here/../../examples/shmbrokerd.json" "$work/config"
cp "$here/control.seed" "$work/control"
seq 1000 1099 >"$work/cleanup/digits"

for name in config control cleanup; do
  "$1/bin/fuzz_$name" -seed=1 -runs="$2" -max_len=1024 -timeout=20 -artifact_prefix="$1/$name-" "$work/$name" 2>"$work/log" ||
    { tail -n 60 "$work/log" && exit 1; }
  echo "fuzz_$name: $(grep DONE "$work/log")"
done
