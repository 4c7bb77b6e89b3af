#!/usr/bin/env bash
# demo.sh [FILE]: moves a file through producer -> stage -> consumer, on both links.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"

input=${1:-$work/headers.tar}
if (($# == 0)); then
  echo "Packing up to 100 MB of this machine's C and C++ headers as the file to move"
  tar -cf "$input" -C /usr include
  truncate --size '<100MB' "$input"
fi
expected=$(sha256sum <"$input")
echo "Input: $(numfmt --to=si --suffix=B "$(stat -Lc %s "$input")"), SHA-256 ${expected%% *}"

# pipeline LINK OUTPUT
pipeline() {
  start pipeline_consumer "$2" "$1" >"$work/rate"
  start pipeline_stage "$1"
  start pipeline_producer "$input" "$1"
}

echo
echo "The live session, while the consumer's output is held up:"
echo
mkfifo "$work/held"
pipeline ring "$work/held"
await pipeline '^pipeline_producer.*room in the channel'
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
