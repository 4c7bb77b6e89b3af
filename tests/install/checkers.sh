#!/usr/bin/env bash
# checkers.sh BUILD CXX SCENARIO: a user's checking tools meet the ordinary library.
# shellcheck source=tests/service/common.sh
source "$(dirname "$0")/../service/common.sh"
compiler=$2
read -ra link_flags <<<"${LDFLAGS:-}"
cd "$work"

compile() {
  "$compiler" -std=c++20 -g1 -pthread "$@" -I"$root/include" "$root/tests/install/threads.cpp" -o program \
    -L"$build/lib" -Wl,-rpath,"$build/lib" -lshmbroker "${link_flags[@]}"
}

# wire FIELDS: the program's two channels meet at one address.
wire() { export SHMBROKER_CHANNEL_CONFIG="in:type=pull,method=bind,$1;out:type=push,method=connect,$1"; }

case $3 in
  tsan)
    plain=(setarch "$(uname -m)" -R) # older sanitizers cannot cope with the randomisation of newer kernels
    echo 'int main() {}' >empty.cpp
    { "$compiler" -fsanitize=thread empty.cpp -o empty "${link_flags[@]}" && "${plain[@]}" ./empty; } 2>/dev/null ||
      skip "this compiler has no working ThreadSanitizer"
    compile -fsanitize=thread
    ways=("shmem,link=ring" "shmem,link=zeromq" zeromq)
    ! compgen -G "$build/lib/shmbroker/nanomsg*" >/dev/null || ways+=(nanomsg)
    for way in "${ways[@]}"; do
      wire "address=ipc://$work/socket,sndBufSize=16,transport=$way"
      shmctl run -- "${plain[@]}" ./program || fail "a correct program on $way"
    done
    # libzmq's two threads meet only when a socket closes, and about one time in fifty in a way that looks like a race.
    wire "address=ipc://$work/socket,sndBufSize=16,transport=shmem,link=zeromq"
    seq 150 | shmctl run -- xargs -I {} "${plain[@]}" ./program || fail "a correct program that closes sockets"
    wire "address=ipc://$work/socket,transport=shmem"
    [[ $(shmctl run -- "${plain[@]}" ./program race 2>&1) == *"data race"* ]] || fail "a real race went unseen"
    ;;
  valgrind)
    need valgrind
    compile -gdwarf-4
    valgrind -q true 2>/dev/null || skip "valgrind does not work here"
    echo '{"budget": "200G"}' >large.json
    wire "address=ipc://$work/socket,transport=shmem"
    shmctl run --config large.json -- valgrind -q --error-exitcode=9 ./program
    ;;
  containers)
    if compile -D_GLIBCXX_DEBUG 2>log; then fail "it builds with other containers than the library has"; fi
    grep -q GLIBCXX_DEBUG log || fail "the error does not name the flag: $(<log)"
    ;;
  alone)
    cmake -S "$root" -B sdk -DSHMBROKER_PROGRAMS=OFF -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_COMPILER="$compiler" \
      -DCMAKE_DISABLE_FIND_PACKAGE_{CLI11,spdlog,Catch2}=ON -DCMAKE_INSTALL_PREFIX="$work/prefix" \
      -DCMAKE_INSTALL_LIBDIR=lib --no-warn-unused-cli >log 2>&1 || fail "cmake: $(<log)"
    cmake --build sdk --parallel 2 --target install >log 2>&1 || fail "the build: $(<log)"
    [[ ! -e prefix/bin ]] || fail "it has built programs"
    if grep -rlE '/(boost|spdlog|CLI|systemd)/' --include='*.d' sdk; then fail "those include the daemon's dependencies"; fi
    build=$work/prefix compile
    wire "address=ipc://$work/socket,transport=shmem"
    shmctl run -- ./program
    ;;
esac
