# Compiler settings for this project's targets. They are per directory, so a parent project does not get them.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # there are none, and the scan would switch off the unity build
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Most of the time of a compilation goes into headers, so each target's sources are compiled as one file. Names
# in unnamed namespaces must therefore differ within a target.
set(CMAKE_UNITY_BUILD ${SHMBROKER_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON) # a change inside the SDK links no program again
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor>)
endif()
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options(-Wno-restrict) # GCC 12 reports it falsely inside std::string's operator+
elseif(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^13\\.")
  add_compile_options(-Wno-dangling-reference) # GCC 13 reports it falsely for what a view such as Control returns
endif()
if(PROJECT_IS_TOP_LEVEL)
  # With -g it takes a quarter of the time, and only keeps more local variables visible in a debugger.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-var-tracking-assignments>)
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
  if(SHMBROKER_SANITIZE MATCHES address)
    # As in GCC. Otherwise stack frames lie on pages of ASan's own, and a test counts the page faults of a call.
    add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fsanitize-address-use-after-return=never>)
  endif()
  add_link_options(-fsanitize=${SHMBROKER_SANITIZE})
  add_compile_definitions(SHMBROKER_SANITIZED)
endif()

# shmbroker_layer(TARGET SCOPE FOLDER [NAME]) lets TARGET, and with PUBLIC whoever links it, include
# FOLDER/x.hpp as "NAME/x.hpp". NAME is the folder's own unless given. The source root is on no include path, so
# a layer that a target does not link is one that it cannot include.
function(shmbroker_layer target scope folder)
  cmake_path(GET folder FILENAME name)
  if(ARGN)
    set(name ${ARGN})
  endif()
  string(REPLACE / _ root ${name})
  set(root ${PROJECT_BINARY_DIR}/layers/${root})
  cmake_path(GET name PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${folder} ${root}/${name} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()

# shmbroker_compile_apart(TARGET SOURCES...) compiles those sources of TARGET as a second file. It is for a target
# that would take more than 20 s to compile again after a change.
function(shmbroker_compile_apart target)
  get_target_property(sources ${target} SOURCES)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP most)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP apart)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# shmbroker_command_line(PROGRAM SOURCES...) adds the sources that include CLI11. They run once, at the start, and
# optimising them would take longer than compiling all the rest of the program.
function(shmbroker_command_line program)
  add_library(${program}_command_line OBJECT ${ARGN})
  target_compile_options(${program}_command_line PRIVATE -O0)
  target_include_directories(${program}_command_line PRIVATE $<TARGET_PROPERTY:${program},INCLUDE_DIRECTORIES>)
  target_link_libraries(${program}_command_line PRIVATE CLI11::CLI11)
  target_link_libraries(${program} PRIVATE ${program}_command_line)
endfunction()
