# Compiles every cpp block of the manual: one with a main as it stands, and any other as the body of a function
# that sees context.hpp.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(sources ${CMAKE_CURRENT_BINARY_DIR}/fragments.cpp)
set(fragments "#include \"context.hpp\"\n")
foreach(page ${pages})
  cmake_path(GET page STEM name)
  file(READ ${page} text)
  set(number 0)
  while(text MATCHES "\n```cpp\n([^`]*)```(.*)")
    set(block "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
    math(EXPR number "${number} + 1")
    if(block MATCHES "int main\\(")
      list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${name}_${number}.cpp)
      file(CONFIGURE OUTPUT ${name}_${number}.cpp CONTENT "@block@" @ONLY)
    else()
      string(APPEND fragments "void ${name}_${number}() {\n${block}}\n")
    endif()
  endwhile()
endforeach()
file(CONFIGURE OUTPUT fragments.cpp CONTENT "@fragments@" @ONLY)

# Each public header must also compile with nothing before it.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/shmbroker/*.hpp)
foreach(header ${headers})
  cmake_path(GET header STEM name)
  list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${name}_alone.cpp)
  file(CONFIGURE OUTPUT ${name}_alone.cpp CONTENT "#include <shmbroker/${name}.hpp>\n")
endforeach()

add_library(manual_examples OBJECT ${sources})
target_include_directories(manual_examples PRIVATE .)
target_link_libraries(manual_examples PRIVATE shmbroker)
target_compile_options(manual_examples PRIVATE -Wno-shadow) # a fragment may declare what another takes as given
set_target_properties(manual_examples PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
