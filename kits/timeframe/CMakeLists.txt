# The core makes no system call and is given the time, so tests run it on a simulated clock.
add_library(timeframe_core STATIC core/assembly.cpp core/routing.cpp core/shaping.cpp)
shmbroker_layer(timeframe_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(timeframe_core PUBLIC shmbroker)

shmbroker_kit(timeframe "Time frame building across nodes"
  builder.cpp frame.cpp histogram.cpp part_sender.cpp sampler.cpp topology.cpp topology_file.cpp wire.cpp)
target_link_libraries(shmbroker_timeframe PRIVATE timeframe_core nlohmann_json::nlohmann_json Threads::Threads)

if(SHMBROKER_PROGRAMS)
  add_executable(shmtimeframe program/report.cpp program/roles.cpp)
  target_link_libraries(shmtimeframe PRIVATE shmbroker::timeframe Threads::Threads)
  shmbroker_command_line(shmtimeframe program/main.cpp)
endif()
