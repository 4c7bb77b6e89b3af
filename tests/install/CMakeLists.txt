# The pipeline is a project of its own. Here it is only compiled, for the warnings and the linter.
add_library(pipeline_programs OBJECT pipeline/filter.cpp pipeline/monitor.cpp pipeline/sink.cpp pipeline/source.cpp
  threads.cpp)
target_link_libraries(pipeline_programs PRIVATE shmbroker)
set_target_properties(pipeline_programs PROPERTIES UNITY_BUILD OFF) # each has a main

function(shmbroker_pipeline_test way name)
  add_test(NAME "${name}" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pipeline.sh ${PROJECT_BINARY_DIR} ${way})
  set_tests_properties("${name}" PROPERTIES SKIP_REGULAR_EXPRESSION "skipped, because" ${ARGN})
endfunction()

shmbroker_pipeline_test(deb "a user's pipeline builds against the Debian packages")
shmbroker_pipeline_test(fetch "a user's pipeline builds by FetchContent" PROCESSORS 2 TIMEOUT 900)

function(shmbroker_checker_test scenario name)
  add_test(NAME "${name}"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checkers.sh ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER} ${scenario})
  set_tests_properties("${name}" PROPERTIES SKIP_REGULAR_EXPRESSION "skipped, because" ${ARGN})
endfunction()

shmbroker_checker_test(tsan "a program under ThreadSanitizer sees its own races and none of ours")
shmbroker_checker_test(valgrind "a session of the default size opens under valgrind")
shmbroker_checker_test(containers "a build with debug containers fails and names the flag")
shmbroker_checker_test(alone "the SDK builds alone" PROCESSORS 2 TIMEOUT 900)
