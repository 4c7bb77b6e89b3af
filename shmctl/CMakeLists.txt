add_executable(shmctl
  bridge.cpp create.cpp list.cpp main.cpp message_commands.cpp progress.cpp purge.cpp recv.cpp run.cpp sampler.cpp
  send.cpp show.cpp sink.cpp tap.cpp output_file.cpp rate_meter.cpp table.cpp transfer.cpp)
target_link_libraries(shmctl PRIVATE shmbroker CLI11::CLI11 nlohmann_json::nlohmann_json)
add_subdirectory(monitor)
