#!/usr/bin/env bash
# demo.sh [FILE]: moves a file through producer -> stage -> consumer, on both links.
# It needs a daemon and the programs on PATH; `./dev demo` sees to both.
set -euo pipefail

work=$(mktemp -d)
pids=()
trap 'kill "${pids[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT

input=${1:-$work/headers.tar}
if (($# == 0)); then
  echo "Packing this machine's C and C++ headers as the file to move"
  tar -cf "$input" -C /usr include
fi
expected=$(sha256sum <"$input")
echo "Input: $(numfmt --to=si --suffix=B "$(stat -Lc %s "$input")"), SHA-256 ${expected%% *}"

start() {
  "$@" &
  pids+=($!)
}

# pipeline LINK OUTPUT
pipeline() {
  start pipeline_consumer "$2" "$1" >"$work/rate"
  start pipeline_stage "$1"
  start pipeline_producer "$input" "$1"
}

finish() {
  for pid in "${pids[@]}"; do wait "$pid"; done
  pids=()
}

echo
echo "The live session, while the consumer's output is held up:"
echo
mkfifo "$work/held"
pipeline ring "$work/held"
for _ in {1..100}; do
  if shmctl show pipeline 2>/dev/null | grep -q '^pipeline_producer.*room in the channel'; then break; fi
  sleep 0.02
done
shmctl show pipeline | sed 's/^/    /'
[[ $(sha256sum <"$work/held") == "$expected" ]]
finish

echo
echo "File to file, in messages of 1 MiB (./dev bench measures the links alone):"
for link in zeromq ring; do
  rm -f "$work/output"
  pipeline "$link" "$work/output"
  finish
  if [[ $(sha256sum <"$work/output") != "$expected" ]]; then
    echo "demo: the output of the $link link differs from the input" >&2
    exit 1
  fi
  printf '    %-7s %s, SHA-256 matches\n' "$link" "$(<"$work/rate")"
done
