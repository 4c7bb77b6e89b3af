add_library(shmbroker_core STATIC core/access.cpp core/accounts.cpp core/arena.cpp core/arena_pages.cpp
  core/attention.cpp core/broker.cpp core/channel_options.cpp core/channels.cpp core/clearance.cpp core/config.cpp
  core/debts.cpp core/extent_set.cpp core/holdings.cpp core/lease_sizes.cpp core/lender.cpp core/links.cpp
  core/liveness.cpp core/marks.cpp core/memories.cpp core/precedence.cpp core/reaper.cpp core/regions.cpp core/registry.cpp
  core/session.cpp core/session_requests.cpp core/shedding.cpp core/space.cpp core/state_log.cpp core/store.cpp
  core/standstills.cpp core/streams.cpp core/sweeper.cpp core/thrift.cpp core/unread.cpp core/usage.cpp
  core/wiring.cpp)
shmbroker_layer(shmbroker_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/core)
target_link_libraries(shmbroker_core PUBLIC shmbroker_proto)
shmbroker_compile_apart(shmbroker_core core/config.cpp core/store.cpp) # they include the JSON library

add_executable(shmbrokerd io/daemon.cpp io/datagrams.cpp io/event_loop.cpp io/fd_store.cpp io/linux_host.cpp
  io/log.cpp io/machine.cpp io/reloader.cpp io/runtime_folder.cpp io/server.cpp io/service_manager.cpp
  io/status_line.cpp)
shmbroker_layer(shmbrokerd PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/io)
target_link_libraries(shmbrokerd PRIVATE shmbroker_core shmbroker_os spdlog::spdlog)
shmbroker_command_line(shmbrokerd io/main.cpp)
