#!/usr/bin/env bash
# check.sh BUILD CXX [FLAGS]: installs into a new prefix and moves it, then builds and runs the manual's programs against
# that, through the CMake package and through pkg-config.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
build=$1 compiler=$2 flags=("${@:3}")
read -ra link_flags <<<"${LDFLAGS:-}"
unset LD_LIBRARY_PATH

cmake --install "$build" --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
# shellcheck disable=SC2016 # the backticks are Markdown's
first_program() { sed -n '/^```cpp$/,/^```$/{/^```$/q;/^```/!p}' "$here/../../$1"; }
first_program README.md >"$work/main.cpp"
first_program docs/workers.md >"$work/pool.cpp"
cp "$here/readme/CMakeLists.txt" "$work"

cmake -S "$work" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CXX_COMPILER="$compiler" \
  -DCMAKE_CXX_FLAGS="${flags[*]}" >/dev/null
cmake --build "$work/build" >/dev/null
[[ $("$work/prefix/bin/shmctl" run -- "$work/build/hello") == hello ]]

library=$(find "$work/prefix" -name libshmbroker.so)
read -ra package < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkg-config --cflags --libs shmbroker)
"$compiler" -std=c++20 -Wall -Wextra -Werror "${flags[@]}" "$work/main.cpp" "${package[@]}" "${link_flags[@]}" -o "$work/hello"
[[ $(LD_LIBRARY_PATH=${library%/*} "$work/prefix/bin/shmctl" run -- "$work/hello") == hello ]]

cd "$work"
printf 'a\nbcd\n' >input
prefix/bin/shmctl run -- build/pool input 2>/dev/null
[[ $(<out.txt) == $'length 1\nlength 3' ]]
[[ $(prefix/bin/shmtimeframe "$here/../../examples/timeframe/topology.json" --hosts | wc -l) == 8 ]]
for plugin in "${library%/*}"/shmbroker/*.so; do
  [[ -e $plugin ]] || continue
  name=${plugin##*/}
  # It has loaded the plugin if it gets as far as a time-out.
  channel=c:method=connect,address=tcp://127.0.0.1:1,rcvTimeoutMs=0,transport=${name%%-*}
  [[ $(prefix/bin/shmctl recv s c --channel-config "$channel" 2>&1) == *rcvTimeoutMs* ]]
done
read -ra package < <(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkg-config --cflags --libs shmbroker-{workers,timeframe})
"$compiler" -std=c++20 -Wall -Wextra -Werror "${flags[@]}" -include shmbroker/timeframe.hpp pool.cpp "${package[@]}" "${link_flags[@]}" -o pool

[[ $(readelf -d "$library") == *"soname: [libshmbroker.so.1]"* ]]
if nm -DC --defined-only "$library" | grep -E 'shmbroker::(os|proto)::|boost|nlohmann' ||
  grep -rE '#include <(boost|zmq|nlohmann)' "$work/prefix/include"; then
  echo "the lines above leak from the library" >&2
  exit 1
fi
