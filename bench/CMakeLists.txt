add_executable(shmbench
  fan_out.cpp floors.cpp harness.cpp main.cpp network.cpp node.cpp shmbroker.cpp workers.cpp zeromq.cpp)
target_link_libraries(shmbench PRIVATE shmbroker::workers Boost::boost PkgConfig::zmq CLI11::CLI11)

# A peer is optional: without it the table says so.
find_package(iceoryx_posh QUIET)
if(iceoryx_posh_FOUND)
  target_sources(shmbench PRIVATE iceoryx.cpp)
  target_link_libraries(shmbench PRIVATE iceoryx_posh::iceoryx_posh)
  target_compile_definitions(shmbench PRIVATE SHMBENCH_ICEORYX)
endif()
