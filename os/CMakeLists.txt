add_library(shmbroker_os STATIC fd.cpp fifo.cpp futex.cpp inheritance.cpp mapping.cpp memfd.cpp placement.cpp
  socket.cpp thread.cpp users.cpp)
shmbroker_layer(shmbroker_os PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(shmbroker_os PUBLIC Threads::Threads)
