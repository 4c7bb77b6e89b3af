add_executable(shmbench suites.cpp
  drivers/fan_out.cpp drivers/floors.cpp drivers/footprint.cpp drivers/memory.cpp drivers/network.cpp
  drivers/node.cpp drivers/peers.cpp drivers/recording.cpp drivers/ring_study.cpp drivers/scale.cpp drivers/shmbroker.cpp
  drivers/uneven.cpp drivers/workers.cpp drivers/zeromq.cpp
  harness/cores.cpp harness/plots.cpp harness/report.cpp harness/sides.cpp)
target_include_directories(shmbench PRIVATE .)
target_link_libraries(shmbench PRIVATE rt
  shmbroker::workers shmbroker_boost PkgConfig::zmq nlohmann_json::nlohmann_json Threads::Threads)
shmbroker_command_line(shmbench main.cpp)

# A peer is optional: without it the table says so.
find_package(iceoryx_posh QUIET)
if(iceoryx_posh_FOUND)
  target_sources(shmbench PRIVATE drivers/iceoryx.cpp)
  # Alone, because the linter would take iceoryx's declaration of its Node for one of ours.
  set_source_files_properties(drivers/iceoryx.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(shmbench PRIVATE iceoryx_posh::iceoryx_posh)
  target_compile_definitions(shmbench PRIVATE SHMBENCH_ICEORYX)
endif()
