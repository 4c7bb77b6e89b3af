add_library(shmctl_mcap STATIC mcap/reader.cpp mcap/writer.cpp)
shmbroker_layer(shmctl_mcap PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/mcap)
target_link_libraries(shmctl_mcap PUBLIC shmbroker shmbroker_os PRIVATE Threads::Threads)
pkg_check_modules(deflate QUIET IMPORTED_TARGET libdeflate)
if(deflate_FOUND)
  target_link_libraries(shmctl_mcap PRIVATE PkgConfig::deflate)
  target_compile_definitions(shmctl_mcap PRIVATE SHMCTL_LIBDEFLATE)
else()
  find_package(ZLIB 1.2.9 REQUIRED)
  target_link_libraries(shmctl_mcap PRIVATE ZLIB::ZLIB)
endif()

add_executable(shmctl bridge.cpp create.cpp fairmq_job.cpp list.cpp output_file.cpp progress.cpp purge.cpp rate_meter.cpp
  record.cpp recv.cpp replay.cpp run.cpp sampler.cpp send.cpp show.cpp sink.cpp table.cpp tap.cpp transfer.cpp
  monitor/backpressure.cpp monitor/doctor.cpp monitor/doctor_daemon.cpp monitor/doctor_host.cpp
  monitor/graph.cpp monitor/metrics.cpp monitor/sample.cpp monitor/terminal.cpp monitor/top.cpp
  monitor/top_view.cpp monitor/warnings.cpp)
target_include_directories(shmctl PRIVATE .)
target_link_libraries(shmctl PRIVATE shmbroker shmbroker_os shmctl_mcap nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
shmbroker_compile_apart(shmctl list.cpp monitor/doctor.cpp rate_meter.cpp show.cpp tap.cpp) # they print JSON
shmbroker_command_line(shmctl main.cpp message_commands.cpp monitor/command_line.cpp)
