include(CMakePackageConfigHelpers)

# What names no component goes into the runtime package.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
install(TARGETS shmbroker shmbroker_timeframe shmbroker_workers EXPORT shmbroker-targets
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/shmbroker TYPE INCLUDE COMPONENT development)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC FILES_MATCHING PATTERN *.md PATTERN *.svg PATTERN man EXCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shmbroker)
install(EXPORT shmbroker-targets NAMESPACE shmbroker:: DESTINATION ${package_dir} COMPONENT development)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/shmbroker-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/shmbroker-config.cmake ${PROJECT_BINARY_DIR}/shmbroker-config-version.cmake
  DESTINATION ${package_dir} COMPONENT development)

file(RELATIVE_PATH pc_to_lib ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/shmbroker.pc.in ${PROJECT_BINARY_DIR}/shmbroker.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/shmbroker.pc ${PROJECT_BINARY_DIR}/shmbroker-timeframe.pc
  ${PROJECT_BINARY_DIR}/shmbroker-workers.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
