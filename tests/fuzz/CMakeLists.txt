add_custom_target(fuzzers)

# shmbroker_fuzzer(NAME LIBRARIES...) makes fuzz_NAME from NAME.cpp. run.sh runs every one that is built.
function(shmbroker_fuzzer name)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  shmbroker_layer(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

foreach(name config control cleanup)
  shmbroker_fuzzer(${name} shmbroker_core)
endforeach()

# The parsers are hidden in the shared libraries, so these link their objects.
get_target_property(sdk shmbroker LINK_LIBRARIES)
shmbroker_fuzzer(network ${sdk})
shmbroker_fuzzer(timeframe shmbroker::timeframe timeframe_core)
target_sources(fuzz_timeframe PRIVATE ${PROJECT_SOURCE_DIR}/kits/timeframe/wire.cpp)
if(TARGET shmbroker_ofi)
  pkg_check_modules(fabric QUIET IMPORTED_TARGET libfabric)
  shmbroker_fuzzer(ofi ${sdk} PkgConfig::fabric)
  target_sources(fuzz_ofi PRIVATE ${PROJECT_SOURCE_DIR}/client/network/ofi/connection.cpp)
  set_target_properties(fuzz_ofi PROPERTIES UNITY_BUILD OFF)
endif()
set_target_properties(fuzz_timeframe PROPERTIES UNITY_BUILD OFF)
