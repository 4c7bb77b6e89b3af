# Each source file FOLDER/NAME.cpp is the program FOLDER_NAME.
foreach(example
    camera/consumer camera/producer container/reader container/writer pipeline/consumer pipeline/producer
    pipeline/stage readout/card readout/consumer transports/device workers/tracker)
  string(REPLACE / _ program ${example})
  add_executable(${program} ${example}.cpp)
  target_link_libraries(${program} PRIVATE shmbroker::shmbroker)
endforeach()
target_link_libraries(container_reader PRIVATE Boost::boost)
target_link_libraries(container_writer PRIVATE Boost::boost)
target_link_libraries(workers_tracker PRIVATE shmbroker::workers)
target_compile_options(workers_tracker PRIVATE -O2) # it computes, also in a build for tests
