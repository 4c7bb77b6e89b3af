# shellcheck shell=bash
# For the demos. They need a daemon and the programs on PATH; `./dev demo` sees to both.
set -euo pipefail

work=$(mktemp -d)
pids=()
trap 'kill -KILL "${pids[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT

# start COMMAND...: in the background, with its pid in $!
start() {
  "$@" &
  pids+=($!)
}

# Waits for all that were started, and fails if one does.
finish() {
  for pid in "${pids[@]}"; do wait "$pid"; done
  pids=()
}

# murder PID: one that was started
murder() {
  local pid rest=()
  kill -KILL "$1"
  wait "$1" 2>/dev/null || true
  for pid in "${pids[@]}"; do [[ $pid == "$1" ]] || rest+=("$pid"); done
  pids=("${rest[@]}")
}

# await SESSION PATTERN: until a line of `shmctl show` matches
await() {
  local deadline=$((SECONDS + 60))
  until grep -qE "$2" <(shmctl show "$1" 2>/dev/null); do
    ((SECONDS < deadline)) || { echo "demo: the session $1 never showed $2" >&2 && exit 1; }
    sleep 0.02
  done
}

# free_port [COUNT]: the first of that many in a row, below those that the kernel hands out, with no socket now
free_port() {
  local port
  until port=$((20000 + RANDOM % 10000)) &&
    ! grep -qif <(seq "$port" $((port + ${1:-1} - 1)) | xargs printf ':%04x \n') /proc/net/tcp; do :; done
  echo "$port"
}

# number KEY: the sum of the numbers that lines of JSON on standard input have under that key
number() { sed -n "s/.*\"$1\": \([0-9]*\).*/\1/p" | awk '{ sum += $1 } END { printf "%.0f\n", sum }'; }
