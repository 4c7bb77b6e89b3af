# shmbroker_example(FOLDER NAMES...): each FOLDER/NAME.cpp is the program FOLDER_NAME. The target demo_FOLDER
# builds what that demo runs.
function(shmbroker_example folder)
  add_custom_target(demo_${folder} DEPENDS shmbrokerd shmctl)
  foreach(name ${ARGN})
    add_executable(${folder}_${name} ${folder}/${name}.cpp)
    target_link_libraries(${folder}_${name} PRIVATE shmbroker::shmbroker)
    add_dependencies(demo_${folder} ${folder}_${name})
  endforeach()
endfunction()

shmbroker_example(camera consumer producer)
shmbroker_example(container reader writer)
target_link_libraries(container_reader PRIVATE shmbroker_boost)
target_link_libraries(container_writer PRIVATE shmbroker_boost)
shmbroker_example(pipeline consumer producer stage)
shmbroker_example(readout card consumer)
shmbroker_example(timeframe)
add_dependencies(demo_timeframe shmtimeframe shmbroker_plugins)
shmbroker_example(transports device)
add_dependencies(demo_transports shmbroker_plugins)
shmbroker_example(workers tracker)
target_link_libraries(workers_tracker PRIVATE shmbroker::workers)
target_compile_options(workers_tracker PRIVATE -O2) # it computes, also in a build for tests
