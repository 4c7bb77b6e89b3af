#!/bin/bash
# old_clients.sh BUILD: the library and shmctl of every release work with today's daemon, among themselves
# and in one session with today's clients.
#
# Each release is built from git history into BUILD/old_clients, where later runs find it again.
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/../service/common.sh"
# shellcheck source=tests/compatibility/old_clients/drive.sh
source "$root/tests/compatibility/old_clients/drive.sh"
# shellcheck source=tests/compatibility/old_clients/scenarios.sh
source "$root/tests/compatibility/old_clients/scenarios.sh"

# Add the commit of each release here.
releases=(
  9e4d2b3 # 1.0.0
)

require_history() {
  need git
  [[ -e $root/.git ]] || skip "this source tree has no git history to build the old releases from"
  git -C "$root" cat-file -e "$1^{commit}" 2>/dev/null && return
  [[ $(git -C "$root" rev-parse --is-shallow-repository) == true ]] || fail "the history lacks the release $1"
  skip "this shallow clone lacks the release $1; run git fetch --unshallow"
}

# build_release COMMIT FOLDER: leaves lib/libshmbroker.so, bin/shmctl and bin/actor in FOLDER, as in a build
# folder of today. The actor comes last, so a folder that has one is complete.
build_release() {
  local commit=$1 folder=$2 source=$2/source
  mkdir -p "$source"
  git -C "$root" archive "$commit" | tar -x -C "$source"
  cmake -S "$source" -B "$folder" -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 \
    -DBUILD_TESTING=OFF -DSHMBROKER_EXAMPLES=OFF \
    -DCMAKE_PROJECT_shmbroker_INCLUDE="$root/tests/compatibility/old_clients/precompile.cmake"
  cmake --build "$folder" --target shmctl --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  "${CXX:-c++}" -std=c++20 -O0 -I"$source/include" -I"$source/tests" "$source/tests/programs/actor.cpp" \
    -L"$folder/lib" -lshmbroker -Wl,-rpath,"$folder/lib" -o "$folder/actor.new"
  mv "$folder/actor.new" "$folder/bin/actor"
}

# attempt COMMAND...: runs it in a subshell that ends at its first failure, with its output in $work/output
# and its exit status in $status. Bash ignores `set -e` inside a condition, so this cannot be a plain `if`.
attempt() {
  set +e
  (
    set -e
    "$@"
  ) >"$work/output" 2>&1
  status=$?
  set -e
}

# check TITLE SCENARIO FIRST SECOND LINK
check() {
  attempt play "${@:2}"
  if ((status == 0)); then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAILED: $1"
    sed 's/^/    /' "$work/output"
  fi
}

unset LD_LIBRARY_PATH # it would override the path to its own library that each program has
passed=0
failed=0
for commit in "${releases[@]}"; do
  require_history "$commit"
  old=$build/old_clients/$commit
  if [[ ! -x $old/bin/actor ]]; then
    echo "building the release $commit in $old"
    attempt build_release "$commit" "$old"
    ((status == 0)) || fail "cannot build the release $commit: $(tail -n 40 "$work/output")"
  fi
  for scenario in "${scenarios[@]}"; do
    for link in ring zeromq; do
      title="${scenario//_/ }, on $link"
      check "$title, from $commit to $commit" "$scenario" "$old" "$old" "$link"
      check "$title, from $commit to today's" "$scenario" "$old" "$build" "$link"
      check "$title, from today's to $commit" "$scenario" "$build" "$old" "$link"
    done
  done
done
echo "old clients: $passed passed, $failed failed"
((failed == 0))
