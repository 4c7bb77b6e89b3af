install(FILES shmctl.1 shmtimeframe.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES shmbrokerd.json.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES shmbrokerd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
