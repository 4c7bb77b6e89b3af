#!/usr/bin/env bash
# toolchain.sh NAME [CTEST OPTIONS]: builds and tests in build/NAME, with a compiler and libraries from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/packages.bash
source .ci/packages.bash

# The C library of Enterprise Linux 8 is 2.28, and that of 9 is 2.34.
newest=(cmake libboost-headers spdlog cli11 nlohmann_json zeromq catch2=3 sysroot_linux-64=2.34)
case ${1:-} in
  gcc11) # the oldest of everything that the README names
    specs=(gxx_linux-64=11 sysroot_linux-64=2.28 cmake=3.21 boost-cpp=1.66 spdlog=1.8 cli11=2.3 nlohmann_json=3.9
      zeromq=4.3.4 catch2=2)
    ;;
  gcc13) specs=(gxx_linux-64=13 "${newest[@]}") ;;
  gcc14) specs=(gxx_linux-64=14 "${newest[@]}" nng libfabric) ;;
  clang) specs=(clangxx_linux-64 "${newest[@]}") ;;
  *) echo "usage: toolchain.sh gcc11|gcc13|gcc14|clang [CTEST OPTIONS]" >&2 && exit 2 ;;
esac
environment=$tools/toolchain-$1
[[ -d $environment/conda-meta ]] || conda_install "$environment" "${specs[@]}" ninja pkg-config zlib
conda_activate "$environment"
export PKG_CONFIG_LIBDIR=$PKG_CONFIG_PATH # so that nothing comes from the system

cmake -G Ninja -B "build/$1-conda" -DSHMBROKER_WERROR=ON -DSHMBROKER_BENCH=ON -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG \
  -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF -DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=OFF \
  -DCMAKE_PROGRAM_PATH="$environment/bin" --log-level=WARNING
cmake --build "build/$1-conda" --parallel "$(nproc)"
# The system's packages are made of the system's libraries.
ctest --test-dir "build/$1-conda" --output-on-failure --timeout 300 --parallel "$(nproc)" -E 'Debian package|RPM packages' "${@:2}"
