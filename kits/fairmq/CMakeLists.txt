# libshmbroker-fairmq is small, and loads no FairMQ, since it is preloaded into every process of a job. It loads
# the transport itself when a device asks for shmem.
add_library(shmbroker_fairmq_transport MODULE context.cpp events.cpp factory.cpp message.cpp poller.cpp region.cpp
  socket.cpp)
target_link_libraries(shmbroker_fairmq_transport PRIVATE shmbroker shmbroker_os FairMQ::FairMQ)
set_target_properties(shmbroker_fairmq_transport PROPERTIES PREFIX "" OUTPUT_NAME fairmq-${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/shmbroker INSTALL_RPATH "$ORIGIN/..")

add_library(shmbroker_fairmq SHARED switch.cpp)
add_library(shmbroker::fairmq ALIAS shmbroker_fairmq)
add_dependencies(shmbroker_fairmq shmbroker_fairmq_transport)
target_link_libraries(shmbroker_fairmq PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(shmbroker_fairmq PRIVATE FAIRMQ_LIBRARY="$<TARGET_SONAME_FILE_NAME:FairMQ::FairMQ>"
  TRANSPORT_MODULE="$<TARGET_FILE_NAME:shmbroker_fairmq_transport>")
set_target_properties(shmbroker_fairmq PROPERTIES OUTPUT_NAME shmbroker-fairmq EXPORT_NAME fairmq
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# A device names nothing in it, and it has to come before FairMQ.
target_link_options(shmbroker_fairmq INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:$<IF:$<TARGET_EXISTS:shmbroker_fairmq>,shmbroker_fairmq,shmbroker::fairmq>>,--pop-state")

# No package has this component, since it fits one build of FairMQ alone.
install(TARGETS shmbroker_fairmq EXPORT fairmq-targets LIBRARY COMPONENT fairmq)
install(TARGETS shmbroker_fairmq_transport LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/shmbroker COMPONENT fairmq)
install(EXPORT fairmq-targets NAMESPACE shmbroker:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shmbroker COMPONENT fairmq)
