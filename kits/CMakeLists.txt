# A kit is a shared library on the SDK's public API alone: shmbroker::NAME, or shmbroker-NAME for pkg-config.
function(shmbroker_kit name description)
  add_library(shmbroker_${name} SHARED ${ARGN})
  add_library(shmbroker::${name} ALIAS shmbroker_${name})
  target_link_libraries(shmbroker_${name} PUBLIC shmbroker PRIVATE shmbroker_os)
  target_link_options(shmbroker_${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/client/exports.map)
  set_target_properties(shmbroker_${name} PROPERTIES OUTPUT_NAME shmbroker-${name} EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "$ORIGIN")
  configure_file(${PROJECT_SOURCE_DIR}/cmake/kit.pc.in ${PROJECT_BINARY_DIR}/shmbroker-${name}.pc @ONLY)
endfunction()

add_subdirectory(timeframe)
add_subdirectory(workers)
if(TARGET FairMQ::FairMQ)
  add_subdirectory(fairmq)
endif()
