# The SDK is made of layers. Each has only itself and the layers before it on its include path, so an include
# that points upward does not compile. docs/architecture.md says what each is for.
set(layers "")
function(client_layer name)
  list(TRANSFORM ARGN PREPEND ${name}/)
  add_library(client_${name} OBJECT ${ARGN})
  shmbroker_layer(client_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/${name} client/${name})
  target_link_libraries(client_${name} PUBLIC ${layers} shmbroker_os shmbroker_proto PRIVATE PkgConfig::zmq)
  set(layers ${layers} client_${name} PARENT_SCOPE)
endfunction()

client_layer(base config_file.cpp error.cpp forks.cpp options.cpp zeromq.cpp)
client_layer(member client.cpp client_memory.cpp connection.cpp endpoint.cpp memories.cpp preparation.cpp
  wake_set.cpp)
client_layer(memory allocators.cpp debts.cpp import.cpp local.cpp message.cpp message_access.cpp parts.cpp
  pool.cpp region_impl.cpp round.cpp sharing.cpp shortage.cpp)
client_layer(links inlet.cpp linger.cpp lookahead.cpp out_links.cpp outlet.cpp tap_links.cpp visitor.cpp)
client_layer(channel broadcast_sender.cpp delivery.cpp in_links.cpp link_receiver.cpp link_sender.cpp
  queue_sender.cpp requester.cpp responder.cpp retained.cpp samples.cpp spread.cpp)
client_layer(network addresses.cpp channel_config.cpp membership.cpp mismatch.cpp network_receiver.cpp
  network_sender.cpp on_socket.cpp port_guard.cpp session_log.cpp socket_fields.cpp sockets.cpp zeromq_gate.cpp
  zeromq_loans.cpp zeromq_peers.cpp zeromq_socket.cpp)
client_layer(api array.cpp census.cpp delays.cpp node.cpp poller.cpp receiver.cpp region.cpp routes.cpp sender.cpp session.cpp
  text.cpp typed.cpp wait_check.cpp)
client_layer(c channels.cpp failure.cpp messages.cpp regions.cpp sessions.cpp)

add_library(shmbroker SHARED)
add_library(shmbroker::shmbroker ALIAS shmbroker)
target_include_directories(shmbroker PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shmbroker PUBLIC cxx_std_20)
target_link_libraries(shmbroker PRIVATE ${layers} ${CMAKE_DL_LIBS})
# The fork handlers cannot be unregistered, so the library stays loaded.
target_link_options(shmbroker PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(shmbroker PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_subdirectory(network)
