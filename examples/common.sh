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
