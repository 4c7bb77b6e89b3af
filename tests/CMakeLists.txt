find_package(Catch2 REQUIRED)
include(Catch)

# Tests wait for other processes far more than they compute, so they are built for a quick build.
add_compile_options(-O0)

add_library(test_support STATIC support/daemon.cpp support/process.cpp)
shmbroker_layer(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/support)
target_link_libraries(test_support PUBLIC shmbroker shmbroker_os)

add_library(test_main STATIC support/catch_main.cpp)
target_link_libraries(test_main PUBLIC $<IF:$<VERSION_LESS:${Catch2_VERSION},3>,Catch2::Catch2,Catch2::Catch2WithMain>)

foreach(name actor keeper)
  add_executable(${name} programs/${name}.cpp)
  target_link_libraries(${name} PRIVATE test_support)
endforeach()

function(shmbroker_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_main test_support)
  add_dependencies(${name} actor keeper shmbrokerd shmctl)
  catch_discover_tests(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped, because")
endfunction()

shmbroker_test(system_tests system/crash_test.cpp system/memory_test.cpp system/queue_test.cpp)
shmbroker_test(steady_test system/steady_test.cpp)
