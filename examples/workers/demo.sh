#!/usr/bin/env bash
# demo.sh [--json] [FILE]: one job serially, as 4 independent processes with a quarter each, and as a pool of 4.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"
json=false
input=$(command -v bash)
for word in "$@"; do
  if [[ $word == --json ]]; then json=true; else input=$word; fi
done
if [[ ! -f $input || ! -r $input ]]; then
  echo "demo: cannot read the file $input; usage: ./dev demo workers [--json] [FILE]" >&2
  exit 2
fi

sum_of() { cat "$@" | sha256sum | cut -d' ' -f1; }
show() { sed '/^{/d; s/^/    /' "$@"; }

echo "Each 256 bytes of $input are an event. The field map has 299 MB, and each process's grid 67 MB."
echo "Serially:"
workers_tracker 0 "$input" "$work/serial" >"$work/serial.report"
show "$work/serial.report"

echo "As 4 independent processes:"
events=$((($(stat -Lc %s "$input") + 1023) / 1024))
quarter=$((events * 256))
for index in 0 1 2 3; do
  dd if="$input" of="$work/quarter$index" iflag=skip_bytes,count_bytes skip=$((index * quarter)) count=$quarter status=none
  start workers_tracker 0 "$work/quarter$index" "$work/independent$index" >"$work/independent$index.report" 2>&1
done
finish
for index in 0 1 2 3; do head -n 1 "$work/independent$index.report"; done | show

echo "As a pool of 4:"
workers_tracker 4 "$input" "$work/pool" >"$work/pool.report"
show "$work/pool.report"

serial=$(sum_of "$work/serial")
pool=$(sum_of "$work/pool")
if ! [[ $pool == "$serial" && $(sum_of "$work"/independent?) == "$serial" ]]; then
  echo "demo: the outputs differ" >&2
  exit 1
fi
apart=$(cat "$work"/independent?.report | number pss_bytes)
together=$(number pss_bytes <"$work/pool.report")
saved=$((100 - 100 * together / apart))
echo "The outputs are identical. The pool takes $((together / 1000000)) MB in place of $((apart / 1000000)) MB, and saves $saved%."
if $json; then
  printf '{"serial_sha256": "%s", "pool_sha256": "%s", "independent_pss_bytes": %s, "pool_pss_bytes": %s}\n' \
    "$serial" "$pool" "$apart" "$together"
fi
((saved >= 45))
