# The programs find the library wherever the prefix is moved.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET shmctl shmtimeframe APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS shmbrokerd shmctl shmtimeframe)
foreach(program shmctl shmbrokerd)
  install(FILES ${PROJECT_SOURCE_DIR}/shmctl/completion.bash
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/examples/shmbrokerd.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
