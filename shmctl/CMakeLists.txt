add_executable(shmctl bridge.cpp create.cpp list.cpp output_file.cpp progress.cpp purge.cpp rate_meter.cpp
  recv.cpp run.cpp sampler.cpp send.cpp show.cpp sink.cpp table.cpp tap.cpp transfer.cpp
  monitor/backpressure.cpp monitor/doctor.cpp monitor/doctor_daemon.cpp monitor/doctor_host.cpp
  monitor/graph.cpp monitor/metrics.cpp monitor/sample.cpp monitor/terminal.cpp monitor/top.cpp
  monitor/top_view.cpp monitor/warnings.cpp)
target_include_directories(shmctl PRIVATE .)
target_link_libraries(shmctl PRIVATE shmbroker shmbroker_os nlohmann_json::nlohmann_json)
shmbroker_compile_apart(shmctl list.cpp monitor/doctor.cpp rate_meter.cpp show.cpp tap.cpp) # they print JSON
shmbroker_command_line(shmctl main.cpp message_commands.cpp monitor/command_line.cpp)
