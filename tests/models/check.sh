#!/usr/bin/env bash
# Each model must hold as it stands, and must fail without any one of the steps that its header lists as NO_*.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# verdict MODEL [DEFINE]
verdict() {
  spin "${@:2}" -a "$1" >/dev/null
  cc -w -DSAFETY -o pan pan.c
  ./pan -m100000 >report || true
  if grep -q 'assertion violated' report; then
    echo fails
  elif grep -q 'errors: 0' report && ! grep -qE 'not completed|too small' report; then
    echo holds
  else
    cat report
  fi
}

passed=0 failed=0
expect() {
  local got
  got=$(verdict "${@:2}")
  echo "${2##*/} ${3:-}: $got"
  if [[ $got == "$1" ]]; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
}

for model in "$here"/*.pml; do
  expect holds "$model"
  mapfile -t steps < <(sed '/\*\//q' "$model" | grep -oE 'NO_[A-Z_]+')
  for step in "${steps[@]}"; do expect fails "$model" "-D$step"; done
done
echo "models: $passed passed, $failed failed"
((failed == 0))
