#!/usr/bin/env bash
# run.sh FUZZER OPTIONS: runs it from a fixed seed, until OPTIONS end it. An input that fails is left beside FUZZER.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/corpus"
case ${1##*/} in
  fuzz_config) cp "$here/../../examples/shmbrokerd.json" "$work/corpus" ;;
  fuzz_control) cp "$here/control.seed" "$work/corpus" ;;
  fuzz_recording)
    # The copy that is cut short has no checksum to pass, so that changes reach the records in its chunk.
    cp "$here/../compatibility/1.1.0/recording.mcap" "$work/corpus"
    head -c 900 "$here/../compatibility/1.1.0/recording.mcap" >"$work/corpus/cut"
    longest=4096
    ;;
  fuzz_cleanup) seq 1000 1099 >"$work/corpus/digits" ;;
esac

# A library that libfabric loads would otherwise take the signals that the fuzzer needs.
IPATH_NO_BACKTRACE=1 "$1" "${@:2}" -seed=1 -max_len="${longest:-1024}" -timeout=20 -artifact_prefix="$1-" "$work/corpus" \
  2>"$work/log" || { tail -n 60 "$work/log" && exit 1; }
echo "${1##*/}: $(grep DONE "$work/log")"
