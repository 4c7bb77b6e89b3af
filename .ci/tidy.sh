#!/usr/bin/env bash
# tidy.sh CLANG_TIDY BUILD [OPTIONS]: lints every entry of BUILD/compile_commands.json, with all that it includes.
# An entry is skipped only if it has passed with the same linter, settings, flags, and bytes in all that it includes.
set -euo pipefail

export tidy=$1 build=$2 options=${*:3}
export cache=${XDG_CACHE_HOME:-$HOME/.cache}/shmbroker-tidy
mkdir -p "$cache"
settings=$("$tidy" --version | grep -i version && cat .clang-tidy tests/.clang-tidy && echo "$options")
export settings

lint() {
  set -euo pipefail -o noglob
  local file=${1##* -c } flags=${1% -o *} key output
  flags=${flags//\\\\\\\"/\"}
  # shellcheck disable=SC2086 # the flags are words
  key=$({
    echo "$settings $1"
    $flags -M "$file" | tr -d '\\\n' | cut -d: -f2- | xargs sha256sum
  } | sed "s|$PWD||g" | sha256sum)
  key=$cache/${key%% *}
  [[ -e $key ]] && return 0
  local name=${file#"$PWD"/} start=$SECONDS
  if [[ $file == */Unity/* ]]; then
    # The static analyser looks into included sources only if the including file's name has this word.
    cp "$file" "${file%.*}-UnifiedSource.cpp" && file=${file%.*}-UnifiedSource.cpp
    name=${name#"$build"/} && name=${name/CMakeFiles\//} && name=${name%.dir/*}
  fi
  # shellcheck disable=SC2086 # so are the options
  if ! output=$("$tidy" --quiet $options "$file" -- ${flags#* } -Wno-unknown-warning-option -Wno-error 2>&1); then
    echo "$output"
    return 1
  fi
  echo "clang-tidy $name: $((SECONDS - start)) s"
  touch "$key"
}
export -f lint

# clang-tidy takes its settings from the folders above a file, and a target's one file lies in the build.
mkdir -p "$build/tests" && cp tests/.clang-tidy "$build/tests"
# shellcheck disable=SC2016 # for the inner shell
sed -n 's/^ *"command": "\(.*\)",$/\1/p' "$build/compile_commands.json" |
  xargs -d '\n' -n 1 -P "$(nproc)" bash -c 'lint "$1"' lint
echo "clang-tidy: clean"
