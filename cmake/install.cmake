include(CMakePackageConfigHelpers)

# The programs find the library wherever the prefix is moved.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(shmctl PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS shmbroker EXPORT shmbroker-targets)
install(TARGETS shmbrokerd shmctl)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/shmbroker TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shmbroker)
install(EXPORT shmbroker-targets NAMESPACE shmbroker:: FILE shmbroker-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/shmbroker-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/shmbroker-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_lib ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/shmbroker.pc.in ${PROJECT_BINARY_DIR}/shmbroker.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/shmbroker.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
