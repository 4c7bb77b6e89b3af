# systemd looks in lib, whatever the platform calls its folder of libraries.
foreach(kind system user)
  set(source ${CMAKE_CURRENT_SOURCE_DIR})
  if(kind STREQUAL user)
    set(source ${source}/user)
  endif()
  install(FILES ${source}/shmbrokerd.socket DESTINATION lib/systemd/${kind} COMPONENT runtime)
  install(CODE "
    include([[${PROJECT_SOURCE_DIR}/cmake/install_service.cmake]])
    shmbroker_install_service([[${source}/shmbrokerd.service]] lib/systemd/${kind} [[${CMAKE_INSTALL_BINDIR}]])"
    COMPONENT runtime)
endforeach()
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME shmbroker.conf COMPONENT runtime)

# Only in packages, whose managers keep an edited file. A plain installation would overwrite it.
install(FILES shmbrokerd.json DESTINATION /etc/shmbroker COMPONENT configuration EXCLUDE_FROM_ALL)
