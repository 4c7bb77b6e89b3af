# cpack -G DEB and cpack -G RPM: a runtime package and a development package.
set(scripts ${CMAKE_CURRENT_LIST_DIR}/packaging)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_VENDOR "shmbroker maintainers")
if(NOT CPACK_PACKAGE_CONTACT)
  set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR}")
endif()
set(CPACK_STRIP_FILES ON)
# By DESTDIR, so that the units see the prefix that they will have on the node.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${scripts}/compress_man_pages.cmake)

set(CPACK_COMPONENTS_ALL runtime configuration development)
set(CPACK_COMPONENT_RUNTIME_GROUP main)
set(CPACK_COMPONENT_CONFIGURATION_GROUP main)
set(CPACK_COMPONENT_DEVELOPMENT_GROUP dev)
set(main_text "The daemon with its systemd units, the library and shmctl.")
set(dev_text "The headers, the CMake package and the pkg-config file.")

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME shmbroker)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "${main_text}")
set(CPACK_DEBIAN_MAIN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "systemd | passwd")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm triggers)
list(TRANSFORM CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA PREPEND ${scripts}/deb/)
set(CPACK_DEBIAN_DEV_PACKAGE_NAME shmbroker-dev)
set(CPACK_DEBIAN_DEV_DESCRIPTION "${dev_text}")
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "shmbroker (= ${PROJECT_VERSION})")

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_MAIN_PACKAGE_NAME shmbroker)
set(CPACK_RPM_MAIN_PACKAGE_DESCRIPTION "${main_text}")
set(CPACK_RPM_MAIN_USER_FILELIST "%config(noreplace) /etc/shmbroker/shmbrokerd.json")
set(CPACK_RPM_MAIN_POST_INSTALL_SCRIPT_FILE ${scripts}/rpm/post.sh)
set(CPACK_RPM_MAIN_PRE_UNINSTALL_SCRIPT_FILE ${scripts}/rpm/preun.sh)
set(CPACK_RPM_MAIN_POST_UNINSTALL_SCRIPT_FILE ${scripts}/rpm/postun.sh)
set(CPACK_RPM_DEV_PACKAGE_NAME shmbroker-devel)
set(CPACK_RPM_DEV_PACKAGE_DESCRIPTION "${dev_text}")
set(CPACK_RPM_DEV_PACKAGE_REQUIRES "shmbroker = ${PROJECT_VERSION}")
# Folders that other packages own.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
  ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_LIBDIR}/cmake ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  lib/systemd lib/systemd/system lib/systemd/user lib/sysusers.d
  share/bash-completion share/bash-completion/completions share/man share/man/man1 share/man/man5 share/man/man8)
list(TRANSFORM CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION PREPEND /usr/)

include(CPack)
