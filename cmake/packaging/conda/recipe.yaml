# rattler-build build --recipe cmake/packaging/conda --channel conda-forge
package:
  name: shmbroker
  version: 1.1.0

source:
  path: ../../..

build:
  number: 0
  skip: not linux
  script:
    - cmake ${CMAKE_ARGS} -G Ninja -B conda-build -DBUILD_TESTING=OFF -DSHMBROKER_EXAMPLES=OFF
    - cmake --build conda-build --parallel ${CPU_COUNT} --target install

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.21
    - ninja
    - pkg-config
  host:
    - cli11
    - libfabric
    - nlohmann_json
    - nng
    - spdlog
    - libdeflate
    - zeromq
  run_exports:
    - ${{ pin_subpackage('shmbroker', upper_bound='x') }}

tests:
  - script:
      - echo payload >sent
      - shmctl run -- sh -c 'shmctl send s c sent & shmctl recv s c received && wait'
      - cmp sent received
  - package_contents:
      include:
        - shmbroker/shmbroker.hpp
      lib:
        - shmbroker
        - shmbroker-timeframe
        - shmbroker-workers

about:
  summary: Zero-copy messaging between processes through shared memory
