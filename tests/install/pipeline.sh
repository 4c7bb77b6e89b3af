#!/usr/bin/env bash
# pipeline.sh BUILD deb|fetch: builds the user's project in pipeline/ in a folder of its own, and runs it.
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/../service/common.sh"
cp -r "$root/tests/install/pipeline" "$work"
cd "$work"

# run_pipeline FOLDER
run_pipeline() {
  shmctl run -- pipeline/run.sh "$1" 20000 >output || fail "the pipeline: $(<output)"
  grep -qx 'sink: got 20000 of 20000, 0 wrong' output || fail "the sink: $(<output)"
  read -r seen missed < <(sed -n 's/^monitor: saw \(.*\), missed /\1 /p' output)
  ((seen > 0 && seen + missed == 20000)) || fail "the monitor: $(<output)"
}

against_the_packages() {
  need dpkg-deb dpkg-shlibdeps file
  package DEB
  for deb in packages/*.deb; do dpkg-deb --extract "$deb" node; done
  PATH=$work/node/usr/bin:$PATH

  cmake -S pipeline -B by-cmake -DCMAKE_PREFIX_PATH="$work/node/usr" >/dev/null
  cmake --build by-cmake >/dev/null
  run_pipeline by-cmake

  local flags library
  library=$(find "$work/node" -name libshmbroker.so)
  read -ra flags < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkg-config --cflags --libs shmbroker)
  mkdir by-pkg-config
  for program in source filter sink monitor; do
    "${CXX:-c++}" -std=c++20 "pipeline/$program.cpp" "${flags[@]}" -o "by-pkg-config/$program"
  done
  LD_LIBRARY_PATH=${library%/*} run_pipeline by-pkg-config
}

by_fetch_content() {
  need git
  mkdir repository
  tar -cC "$root" --exclude=./build --exclude=./.git . | tar -xC repository --no-same-owner
  git -C repository init -q
  git -C repository add .
  git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm sources

  cmake -S pipeline -B fetched -DSHMBROKER_GIT_URL="file://$work/repository" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    >log 2>&1 || fail "cmake: $(<log)"
  if grep -E ' -W|shmbroker-src/(tests|bench|examples)/' fetched/compile_commands.json; then
    fail "those are in the user's build"
  fi
  grep -qx 'BUILD_TESTING:BOOL=ON' fetched/CMakeCache.txt || fail "the user's own tests were turned off"
  grep -qx 'CMAKE_BUILD_TYPE:STRING=' fetched/CMakeCache.txt || fail "the user's build type was changed"
  cmake --build fetched --parallel 2 --target source filter sink monitor >log 2>&1 || fail "the build: $(<log)"
  run_pipeline fetched
}

if [[ $2 == deb ]]; then against_the_packages; else by_fetch_content; fi
