#!/usr/bin/env bash
# tidy.sh CLANG_TIDY BUILD: lints every file of BUILD/compile_commands.json, and with it the headers it includes.
# A file is skipped only if it has passed with the same linter, settings, flags, and bytes in all that it includes.
set -euo pipefail

export tidy=$1 build=$2
export cache=${XDG_CACHE_HOME:-$HOME/.cache}/shmbroker-tidy
mkdir -p "$cache"
settings=$("$tidy" --version | grep -i version && cat .clang-tidy tests/.clang-tidy)
export settings

lint() {
  set -euo pipefail
  local file=${1##* -c } flags=${1% -o *} key
  flags=${flags//\\\\\\\"/\"}
  # shellcheck disable=SC2086 # the flags are words
  key=$({
    echo "$settings $1"
    $flags -M "$file" | tr -d '\\\n' | cut -d: -f2- | xargs sha256sum
  } | sed "s|$PWD||g" | sha256sum)
  key=$cache/${key%% *}
  [[ -e $key ]] && return 0
  echo "clang-tidy ${file#"$PWD"/}"
  local output
  if ! output=$("$tidy" -p "$build" --quiet --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-error "$file" 2>&1); then
    echo "$output"
    return 1
  fi
  touch "$key"
}
export -f lint

# shellcheck disable=SC2016 # for the inner shell
sed -n 's/^ *"command": "\(.*\)",$/\1/p' "$build/compile_commands.json" |
  xargs -d '\n' -n 1 -P "$(nproc)" bash -c 'lint "$1"' lint
echo "clang-tidy: clean"
