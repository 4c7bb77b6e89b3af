add_library(shmbroker SHARED
  error.cpp text.cpp
  channel/broadcast_sender.cpp channel/endpoint.cpp channel/poller.cpp channel/receiver.cpp
  channel/receiver_impl.cpp channel/requester.cpp channel/responder.cpp channel/sender.cpp channel/sender_impl.cpp
  channel/typed.cpp channel/wake_set.cpp
  links/inlet.cpp links/outlet.cpp links/zeromq.cpp
  memory/allocators.cpp memory/memories.cpp memory/message.cpp memory/message_access.cpp memory/pool.cpp
  memory/preparation.cpp memory/region.cpp memory/sharing.cpp memory/shortage.cpp
  node/census.cpp node/node.cpp
  session/client.cpp session/client_memory.cpp session/connection.cpp session/forks.cpp session/options.cpp
  session/session.cpp)
add_library(shmbroker::shmbroker ALIAS shmbroker)
shmbroker_layer(shmbroker PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(shmbroker PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shmbroker PUBLIC cxx_std_20)
target_link_libraries(shmbroker PRIVATE shmbroker_os shmbroker_proto PkgConfig::zmq)
# The fork handlers cannot be unregistered, so the library stays loaded.
target_link_options(shmbroker PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(shmbroker PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
