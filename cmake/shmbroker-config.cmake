include(${CMAKE_CURRENT_LIST_DIR}/shmbroker-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/fairmq-targets.cmake OPTIONAL)
