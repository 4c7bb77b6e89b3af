#!/usr/bin/env bash
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/common.sh"
need mandoc
cd "$root/docs/man"

{ mandoc -T lint -W warning shmctl.1 shmtimeframe.1 shmbrokerd.8 shmbrokerd.json.5 2>&1 || true; } |
  grep -v 'date in the future' && fail "mandoc complains"
text_of() { mandoc -T ascii -O width=1000 "$1" | sed 's/.\x08//g'; }

# has TEXT WHERE WORD...
has() {
  local word
  (($# > 2)) || fail "found nothing to look for in $2"
  for word in "${@:3}"; do
    grep -qE -- "(^|[^a-z-])$word([^a-z-]|\$)" <<<"$1" || fail "$2 lacks $word"
  done
}
options_of() { "$@" --help | sed -En 's/^ {2,10}(-.,)? *(--[a-z-]+).*/\2/p'; }

# shellcheck disable=SC2046 # they are words
{
  page=$(text_of shmctl.1)
  has "$page" shmctl.1 $(options_of shmctl)
  mapfile -t commands < <(shmctl --help | sed -En '/^subcommands:/I,/^$/s/^  ([a-z]+) .*/\1/p')
  ((${#commands[@]} > 10)) || fail "found only these commands: ${commands[*]}"
  for command in "${commands[@]}"; do
    section=$(sed -En "/^   $command\$/,/^(   )?[A-Za-z]/p" <<<"$page")
    has "$section" "shmctl.1, under $command," "shmctl $command" $(options_of shmctl "$command" | grep -vx -- --help)
  done
  has "$(text_of shmtimeframe.1)" shmtimeframe.1 $(options_of shmtimeframe)
  has "$(text_of shmbrokerd.8)" shmbrokerd.8 $(options_of shmbrokerd)
  has "$(text_of shmbrokerd.json.5)" shmbrokerd.json.5 \
    $(shmbrokerd --check-config --config "$root/examples/shmbrokerd.json" | sed -En 's/^ *"([a-z_]+)":.*/\1/p')
}
