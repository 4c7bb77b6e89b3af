find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(sources errors forks guarded message module node options outgoing receiver recording region sender session views waits)
list(TRANSFORM sources REPLACE .+ native/\\0.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w -g0)
# Of the SDK's insides it uses only two tables of names.
shmbroker_layer(_native PRIVATE ${PROJECT_SOURCE_DIR}/client/c client/c)
shmbroker_layer(_native PRIVATE ${PROJECT_SOURCE_DIR}/proto)
target_link_libraries(_native PRIVATE shmbroker shmctl_mcap)

if(SKBUILD)
  # Under a name of its own, so that no other installation of the library takes its place.
  set_target_properties(shmbroker PROPERTIES OUTPUT_NAME shmbroker-wheel)
  set_property(TARGET shmbroker PROPERTY VERSION)
  set_property(TARGET shmbroker PROPERTY SOVERSION)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib INSTALL_RPATH_USE_LINK_PATH ON)
  set_target_properties(shmbroker shmctl shmbrokerd PROPERTIES INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native LIBRARY DESTINATION shmbroker COMPONENT wheel)
  install(TARGETS shmbroker shmbrokerd shmctl
    LIBRARY DESTINATION shmbroker/lib COMPONENT wheel RUNTIME DESTINATION shmbroker/bin COMPONENT wheel)
  return()
endif()

# The package as it is in a wheel, for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/shmbroker)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(_native shmbrokerd shmctl)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shmbroker shmbroker/*.py shmbroker/*.pyi shmbroker/py.typed)
foreach(file ${files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shmbroker/${file} ${package}/${file} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
