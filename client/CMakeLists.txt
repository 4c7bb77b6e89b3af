add_library(shmbroker SHARED
  config_file.cpp error.cpp text.cpp
  channel/broadcast_sender.cpp channel/endpoint.cpp channel/link_receiver.cpp channel/link_sender.cpp
  channel/poller.cpp channel/receiver.cpp channel/requester.cpp channel/responder.cpp channel/sender.cpp
  channel/typed.cpp channel/wake_set.cpp
  links/inlet.cpp links/linger.cpp links/lookahead.cpp links/outlet.cpp links/zeromq.cpp
  memory/allocators.cpp memory/local.cpp memory/memories.cpp memory/message.cpp memory/message_access.cpp
  memory/pool.cpp memory/preparation.cpp memory/region.cpp memory/sharing.cpp memory/shortage.cpp
  node/census.cpp node/node.cpp
  session/client.cpp session/client_memory.cpp session/connection.cpp session/forks.cpp session/membership.cpp
  session/options.cpp session/session.cpp
  transports/addresses.cpp transports/channel_config.cpp transports/network_receiver.cpp
  transports/network_sender.cpp transports/on_socket.cpp transports/routes.cpp transports/socket_fields.cpp
  transports/sockets.cpp transports/spread.cpp transports/zeromq_peers.cpp transports/zeromq_socket.cpp)
add_library(shmbroker::shmbroker ALIAS shmbroker)
shmbroker_layer(shmbroker PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(shmbroker PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shmbroker PUBLIC cxx_std_20)
target_link_libraries(shmbroker PRIVATE shmbroker_os shmbroker_proto PkgConfig::zmq ${CMAKE_DL_LIBS})
# The fork handlers cannot be unregistered, so the library stays loaded.
target_link_options(shmbroker PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(shmbroker PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_subdirectory(transports)
