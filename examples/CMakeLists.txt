foreach(name producer stage consumer)
  add_executable(pipeline_${name} pipeline/${name}.cpp)
  target_link_libraries(pipeline_${name} PRIVATE shmbroker::shmbroker)
endforeach()
