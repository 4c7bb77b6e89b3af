find_package(Catch2 REQUIRED)
include(Catch)

# Tests wait for other processes far more than they compute, so they are built for a quick build.
add_compile_options(-O0 -g1)
string(COMPARE EQUAL "${SHMBROKER_SANITIZE}" thread under_tsan)
add_compile_definitions(CATCH_CONFIG_FAST_COMPILE SHMBROKER_TSAN=${under_tsan})

if(SHMBROKER_SANITIZE)
  add_compile_options(-fno-sanitize=undefined) # in the tests' own code, where it doubles the time of the build
  # The sanitized tests spend most of their time in these three, so optimising them saves more than it costs.
  foreach(target shmbroker_core shmbroker_proto timeframe_core)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()
endif()

add_library(test_support STATIC support/daemon.cpp support/process.cpp support/snapshot.cpp)
shmbroker_layer(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/support)
target_link_libraries(test_support PUBLIC shmbroker shmbroker_os)

# Catch2 2 has a library with its main only where its packager has built one.
if(TARGET Catch2::Catch2WithMain)
  add_library(test_main INTERFACE)
  target_link_libraries(test_main INTERFACE Catch2::Catch2WithMain)
else()
  add_library(test_main STATIC support/catch_main.cpp)
  target_link_libraries(test_main PUBLIC Catch2::Catch2)
endif()

foreach(name actor arrays_peer keeper)
  add_executable(${name} programs/${name}.cpp)
  target_link_libraries(${name} PRIVATE test_support)
endforeach()

function(shmbroker_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_main test_support)
  target_compile_definitions(${name} PRIVATE SHMBROKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_dependencies(${name} actor keeper shmbrokerd shmctl)
  # ctest puts a skip before a failure, and a test may skip one of its cases and fail another.
  catch_discover_tests(${name} PROPERTIES LABELS ${name}
    SKIP_REGULAR_EXPRESSION "skipped, because.*(All tests passed|assertions: - none -)")
endfunction()

shmbroker_test(unit_tests unit/core_test.cpp unit/properties_test.cpp unit/text_test.cpp)
target_link_libraries(unit_tests PRIVATE shmbroker_core)
shmbroker_test(pattern_tests
  system/balance_test.cpp system/broadcast_test.cpp system/buffer_test.cpp system/poller_test.cpp system/queue_test.cpp system/request_test.cpp
  system/rivals_test.cpp system/stream_test.cpp system/typed_test.cpp)
shmbroker_test(memory_tests
  system/allocator_test.cpp system/growth_test.cpp system/hardware_test.cpp system/memory_test.cpp system/region_test.cpp
  system/segment_test.cpp system/sharing_test.cpp)
shmbroker_test(process_tests
  system/crash_test.cpp system/debt_test.cpp system/ending_test.cpp system/host_test.cpp
  system/sampler_test.cpp system/shmctl_test.cpp)
shmbroker_test(run_tests
  runs/delay_test.cpp runs/event_loop_test.cpp runs/mark_test.cpp runs/part_test.cpp runs/recording_test.cpp
  runs/retain_test.cpp runs/tap_test.cpp)
target_link_libraries(run_tests PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(run_tests shmbroker_plugins)
foreach(name pattern_tests memory_tests process_tests)
  target_link_libraries(${name} PRIVATE shmbroker_proto)
endforeach()
shmbroker_test(binding_tests bindings/c_test.cpp bindings/support_test.cpp)
if(SHMBROKER_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  file(GLOB python_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/tests/test_*.py)
  foreach(file ${python_tests})
    cmake_path(GET file STEM name)
    add_test(NAME "pytest passes ${name}" COMMAND Python::Interpreter -B -m pytest -q ${file})
    set_tests_properties("pytest passes ${name}" PROPERTIES LABELS python ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  endforeach()
endif()
if(SHMBROKER_CRASH_POINTS)
  shmbroker_test(crash_point_tests system/crash_point_test.cpp)
endif()
shmbroker_test(transport_tests transports/config_test.cpp transports/conformance_test.cpp
  transports/fairmq_test.cpp transports/guest_test.cpp transports/loss_test.cpp transports/wire_test.cpp)
target_link_libraries(transport_tests PRIVATE PkgConfig::zmq)
add_dependencies(transport_tests shmbroker_plugins)
find_package(nng CONFIG QUIET)
if(TARGET shmbroker_nanomsg)
  target_sources(transport_tests PRIVATE transports/nng_test.cpp)
  target_link_libraries(transport_tests PRIVATE nng::nng)
endif()
if(TARGET shmbroker_ofi)
  pkg_check_modules(fabric QUIET IMPORTED_TARGET libfabric)
  set(connection connection.cpp descriptors.cpp)
  list(TRANSFORM connection PREPEND ${PROJECT_SOURCE_DIR}/client/network/ofi/)
  target_sources(transport_tests PRIVATE transports/ofi_test.cpp ${connection})
  shmbroker_layer(transport_tests PRIVATE ${PROJECT_SOURCE_DIR}/client/network client/network)
  target_link_libraries(transport_tests PRIVATE PkgConfig::fabric)
endif()
set(transports zeromq)
foreach(plugin nanomsg ofi)
  if(TARGET shmbroker_${plugin})
    string(APPEND transports " ${plugin}")
  endif()
endforeach()
function(namespace_test name scenario)
  add_test(NAME "${name}" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/transports/namespaces.sh ${scenario})
  set_tests_properties("${name}" PROPERTIES
    ENVIRONMENT "PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:$ENV{PATH};TRANSPORTS=${transports}"
    SKIP_REGULAR_EXPRESSION "skipped, because")
endfunction()
namespace_test("a file crosses two network namespaces" cross)
namespace_test("both ends notice a peer whose machine has vanished" vanish)
namespace_test("a sender that retries does not connect to itself" retry)
namespace_test("a host name is looked up again at each attempt to connect" rename)
if(NOT under_tsan) # TSan does not let it replace operator new
  shmbroker_test(steady_test system/steady_test.cpp)
endif()
shmbroker_test(timeframe_tests kits/simulation_test.cpp kits/timeframe_test.cpp kits/topology_test.cpp)
target_link_libraries(timeframe_tests PRIVATE shmbroker::timeframe timeframe_core)
add_dependencies(timeframe_tests shmtimeframe shmbroker_plugins)
shmbroker_test(workers_tests kits/workers_fault_test.cpp kits/workers_test.cpp)
target_link_libraries(workers_tests PRIVATE shmbroker::workers rt)
shmbroker_test(compatibility_tests
  compatibility/control_test.cpp compatibility/options_test.cpp compatibility/state_test.cpp)
target_link_libraries(compatibility_tests PRIVATE shmbroker::workers shmbroker_core nlohmann_json::nlohmann_json)
target_compile_options(compatibility_tests PRIVATE -fno-access-control)
add_dependencies(compatibility_tests shmtimeframe)
if(SHMBROKER_BENCH)
  shmbroker_test(bench_tests system/bench_test.cpp)
  target_link_libraries(bench_tests PRIVATE nlohmann_json::nlohmann_json)
  add_dependencies(bench_tests shmbench)
endif()

add_subdirectory(service)
add_subdirectory(torture)

add_executable(soak soak.cpp)
target_link_libraries(soak PRIVATE test_support)
add_dependencies(soak actor shmbrokerd)
add_test(NAME "a short soak" COMMAND soak 2)

if(SHMBROKER_SANITIZE)
  set(sanitize_flag -fsanitize=${SHMBROKER_SANITIZE})
endif()
add_test(NAME "the README's program builds against an installation"
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER}
    ${sanitize_flag})
if(SHMBROKER_EXAMPLES)
  file(GLOB demos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/demo.sh)
  foreach(demo ${demos})
    cmake_path(GET demo PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    add_test(NAME "the ${name} demo works" COMMAND shmctl run -- ${demo})
    set_tests_properties("the ${name} demo works" PROPERTIES ENVIRONMENT "PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:$ENV{PATH}")
  endforeach()
  # It checks how much memory a pool saves, and TSan gives each process a private shadow of what they share.
  set_tests_properties("the workers demo works" PROPERTIES DISABLED ${under_tsan})
endif()
if(NOT SHMBROKER_SANITIZE)
  if(TARGET shmbroker_fairmq) # a sanitizer has to be loaded before the kit
    add_subdirectory(fairmq)
  endif()
  add_subdirectory(manual)
  add_subdirectory(install)
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(PTRACE_GET_SYSCALL_INFO sys/ptrace.h HAS_SYSCALL_INFO) # from glibc 2.31 on
  if(HAS_SYSCALL_INFO)
    add_subdirectory(stepping) # a sanitizer would add thousands of instructions of its own to each call
  endif()
endif()
