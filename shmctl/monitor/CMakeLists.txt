target_sources(shmctl PRIVATE
  backpressure.cpp command_line.cpp doctor.cpp doctor_daemon.cpp doctor_host.cpp graph.cpp metrics.cpp sample.cpp
  terminal.cpp top.cpp top_view.cpp)
target_include_directories(shmctl PRIVATE ${PROJECT_SOURCE_DIR}/shmctl)
target_link_libraries(shmctl PRIVATE Threads::Threads)
