add_custom_target(fuzzers)

# A fuzzer is guided by the code that it reaches in these targets, and in its own sources.
add_compile_options(-fsanitize=fuzzer-no-link)
foreach(target client_network shmbroker_core shmbroker_proto shmctl_mcap timeframe_core)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# shmbroker_fuzzer(NAME RUNS LIBRARIES...) makes fuzz_NAME from NAME.cpp, and a test that gives it RUNS inputs.
function(shmbroker_fuzzer name runs)
  add_executable(fuzz_${name} ${name}.cpp)
  shmbroker_layer(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
  add_test(NAME "the ${name} fuzzer finds nothing in ${runs} inputs"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:fuzz_${name}> -runs=${runs})
endfunction()

shmbroker_fuzzer(config 5000 shmbroker_core)
shmbroker_fuzzer(control 1000 shmbroker_core)
shmbroker_fuzzer(cleanup 500 shmbroker_core)
shmbroker_fuzzer(recording 20000 shmctl_mcap)

# The parsers are hidden in the shared libraries, so these link their objects.
get_target_property(sdk shmbroker LINK_LIBRARIES)
shmbroker_fuzzer(network 20000 ${sdk})
shmbroker_fuzzer(timeframe 10000 shmbroker::timeframe timeframe_core)
target_sources(fuzz_timeframe PRIVATE ${PROJECT_SOURCE_DIR}/kits/timeframe/wire.cpp)
if(TARGET shmbroker_ofi)
  pkg_check_modules(fabric QUIET IMPORTED_TARGET libfabric)
  shmbroker_fuzzer(ofi 10000 ${sdk} PkgConfig::fabric)
  target_sources(fuzz_ofi PRIVATE ${PROJECT_SOURCE_DIR}/client/network/ofi/connection.cpp
    ${PROJECT_SOURCE_DIR}/client/network/ofi/descriptors.cpp)
  set_target_properties(fuzz_ofi PROPERTIES UNITY_BUILD OFF)
endif()
set_target_properties(fuzz_timeframe PROPERTIES UNITY_BUILD OFF)
