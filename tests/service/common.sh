# shellcheck shell=bash
# What the script tests share. Each takes the build folder as its argument, and works in $work.
set -euo pipefail
build=$(readlink -f "$1")
# shellcheck disable=SC2034 # for the tests
root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$build/bin:$PATH:/usr/sbin:/sbin
export SHMBROKER_SOCKET=${SHMBROKER_TEST_SOCKET:-$work/no-daemon}

fail() {
  echo "failed: $*" >&2
  exit 1
}

skip() {
  echo "skipped, because $*"
  exit 0
}

need() {
  local tool
  for tool; do command -v "$tool" >/dev/null || skip "$tool is not installed"; done
}

# package DEB|RPM: into $work/packages.
package() {
  cpack --config "$build/CPackConfig.cmake" -G "$1" -B "$work/packages" >"$work/cpack.log" 2>&1 ||
    fail "cpack: $(<"$work/cpack.log")"
}
