shmbroker_kit(workers "Worker pools that share memory by copy-on-write"
  block_supply.cpp board.cpp children.cpp collector.cpp file_readers.cpp input_supply.cpp meters.cpp
  offsets.cpp output_files.cpp plan.cpp pool.cpp reader.cpp run.cpp serial.cpp worker.cpp)
shmbroker_layer(shmbroker_workers PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
