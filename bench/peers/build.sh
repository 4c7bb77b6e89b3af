#!/usr/bin/env bash
# build.sh FOLDER [lint]: builds into FOLDER the drivers for iceoryx2 and Aeron, or lints them.
# A peer whose tools or packages cannot be had is left out. A fault in our own driver is a failure.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
mkdir -p "$1"
out=$(readlink -f "$1")
aeron=1.47.4

leave_out() { echo "bench: going on without $1" >&2; }

# From a copy, so that the lock file stays out of the sources.
cp -pR "$here/iceoryx2" "$out/"
manifest=(--manifest-path "$out/iceoryx2/Cargo.toml")
rust=$(rustc --version 2>/dev/null | cut -d. -f2) || true
if ((${rust:-0} < 89)) || ! cargo fetch --quiet "${manifest[@]}"; then
  leave_out "iceoryx2, which needs Rust 1.89 and crates.io"
elif [[ ${2:-} != lint ]]; then
  cargo build --quiet --release "${manifest[@]}"
  cp -p "$out/iceoryx2/target/release/iceoryx2-driver" "$out/"
elif cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null; then
  cargo fmt --check "${manifest[@]}"
  cargo clippy --quiet "${manifest[@]}" -- --deny warnings
else
  leave_out "the lint of the iceoryx2 driver, which needs clippy and rustfmt"
fi

jar=$out/aeron-all-$aeron.jar
if command -v javac >/dev/null && { [[ -e $jar ]] || (cd "$out" &&
  mvn --quiet --batch-mode dependency:copy "-Dartifact=io.aeron:aeron-all:$aeron" -DoutputDirectory=. &>/dev/null); }; then
  ln -sf "$jar" "$out/aeron-all.jar"
  javac -Xlint:all,-classfile -Werror -cp "$jar" -d "$out" "$here/aeron/AeronDriver.java"
else
  leave_out "Aeron, which needs a JDK 17, Maven and Maven Central"
fi
