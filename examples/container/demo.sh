#!/usr/bin/env bash
# One process builds a Boost.Interprocess map inside a message, and another reads it at another address.
# shellcheck source=examples/common.sh
source "$(dirname "$0")/../common.sh"

start container_reader >"$work/read"
start container_writer
finish
cat "$work/read"
grep -q 'module 3: 300 gains with a sum of 450$' "$work/read"
