#!/usr/bin/env bash
# wheel.sh WHEEL [SDIST]: installs the package into new environments, and runs the README's Python program in each.
# With SDIST it also builds from that, and from this repository's last commit.
set -euo pipefail
root=$(readlink -f "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck disable=SC2016 # the backticks are Markdown's
sed -n '/^```python$/,/^```$/{/^```$/q;/^```/!p}' "$root/README.md" >"$work/readme.py"
unset PYTHONPATH LD_LIBRARY_PATH SHMBROKER_SOCKET

try() {
  rm -rf "$work/env"
  python3 -m venv "$work/env"
  "$work/env/bin/pip" install --quiet --disable-pip-version-check "$1" numpy
  (cd "$work" && env/bin/python readme.py && env/bin/shmctl run -- env/bin/python readme.py)
}

try "$(readlink -f "$1")"
# All but the C and C++ runtimes, and zlib, must come from the wheel.
if find "$work/env" -path '*/shmbroker/*' -type f \( -name '*.so' -o -path '*/shmbroker/bin/*' \) -exec ldd {} + |
  grep '=>' | grep -v "$work" | grep -Ev 'lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so'; then
  echo "the wheel needs the libraries above from the system" >&2
  exit 1
fi
if (($# == 2)); then
  try "$(readlink -f "$2")"
  try "git+file://$root"
fi
