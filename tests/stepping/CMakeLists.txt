shmbroker_test(stepping_tests
  acts.cpp audit.cpp cleanup.cpp control_watch.cpp held_daemon.cpp puppet.cpp scene.cpp sweep.cpp tracing.cpp trial.cpp
  broadcast_test.cpp cleanup_test.cpp order_test.cpp queue_test.cpp request_test.cpp rivals_test.cpp
  sharing_test.cpp)
target_link_libraries(stepping_tests PRIVATE shmbroker_proto)
# The tests single-step through this file, where code that is not optimised would outnumber the library's.
set_source_files_properties(acts.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
