# Compiler settings for this project's targets. They are per directory, so a parent project does not get them.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wnon-virtual-dtor)
endif()
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options(-Wno-restrict) # GCC 12 reports it falsely inside std::string's operator+
endif()
if(SHMBROKER_WERROR)
  add_compile_options(-Werror)
endif()
if(SHMBROKER_CRASH_POINTS)
  add_compile_definitions(SHMBROKER_CRASH_POINTS)
endif()
if(SHMBROKER_SANITIZE)
  add_compile_options(-fsanitize=${SHMBROKER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
    $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  # UBSan's check of a vptr opens a pipe, so it reports a fault wherever a test has used up the descriptors.
  add_compile_options(-fno-sanitize=vptr)
  add_link_options(-fsanitize=${SHMBROKER_SANITIZE})
endif()

# Lets TARGET, and with PUBLIC whoever links it, include FOLDER/x.hpp as "NAME/x.hpp". The source root is on no
# include path, so a layer that a target does not link is one that it cannot include.
function(shmbroker_layer target scope folder)
  cmake_path(GET folder FILENAME name)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${folder} ${root}/${name} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()
