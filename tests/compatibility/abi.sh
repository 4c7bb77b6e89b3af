#!/usr/bin/env bash
# abi.sh LIBRARIES [FOLDER]: compares the libraries with every release's, or records them in FOLDER.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
libraries=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The suppression hides every change in a struct that may grow, so a second pass looks at its old members and
# their enumerators.
keeps_abi() {
  abidiff --no-added-syms --suppressions "$here/inline.abignore" --suppressions "$here/growth.abignore" "$@" || return 1
  abidiff --no-added-syms --suppressions "$here/inline.abignore" --leaf-changes-only --harmless "$@" >"$work/report" || true
  ! grep -E -A8 '(data member|enumerator) (change|deletion)' "$work/report"
}

# Another compiler describes the same standard types in other words.
platform=$(g++ -dumpmachine)-gcc$(g++ -dumpversion)
status=0
for library in libshmbroker libshmbroker-timeframe libshmbroker-workers; do
  file=$library.$platform.abi
  abidw --headers-dir "$here/../../include" --drop-private-types --exported-interfaces-only --no-corpus-path \
    --no-comp-dir-path --no-show-locs --short-locs --no-elf-needed --type-id-style hash \
    --out-file "$work/$file" "$libraries/$library.so"
  if (($# == 2)); then
    gzip -9n <"$work/$file" >"$2/$file.gz"
    continue
  fi
  for release in "$here"/[0-9]*/; do
    if [[ ! -e $release/$file.gz ]]; then
      echo "$(basename "$release") has no $file; run this with GCC 12 on x86-64" >&2
      status=1
    elif gzip -d <"$release/$file.gz" >"$work/released" && keeps_abi "$work/released" "$work/$file"; then
      echo "$library keeps the ABI of $(basename "$release")"
    else
      echo "$library breaks the ABI of $(basename "$release"); add in place of changing" >&2
      status=1
    fi
  done
done
exit $status
