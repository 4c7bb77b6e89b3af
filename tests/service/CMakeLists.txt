shmbroker_test(service_tests doctor_test.cpp manager_test.cpp monitor_test.cpp terminal_test.cpp)
target_link_libraries(service_tests PRIVATE nlohmann_json::nlohmann_json)

# A sanitizer adds nothing to these.
if(SHMBROKER_SANITIZE)
  return()
endif()

add_executable(stream stream.cpp)
target_link_libraries(stream PRIVATE test_support)

function(shmbroker_script_test script name)
  add_test(NAME "${name}" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR})
  set_tests_properties("${name}" PROPERTIES SKIP_REGULAR_EXPRESSION "skipped, because" ${ARGN})
endfunction()

shmbroker_script_test(units.sh "the installed units are valid and hardened")
shmbroker_script_test(man_pages.sh "the man pages have every command, option and key")
shmbroker_script_test(completion.sh "bash completes commands, options and names")
shmbroker_script_test(rpm.sh "the RPM packages hold a working installation")
# The emulated machine keeps real time, so its time-outs need a core that nothing else takes.
shmbroker_script_test(qemu/boot.sh "the Debian package serves a node under a real systemd" RUN_SERIAL ON TIMEOUT 900)
shmbroker_script_test(qemu/hardware.sh "pages of the pool lie where they should on two NUMA nodes" RUN_SERIAL ON TIMEOUT 1800)
