add_executable(fairmq_device device.cpp)
target_link_libraries(fairmq_device PRIVATE FairMQ::FairMQ)

# It links the kit, where the device is switched from outside.
shmbroker_test(fairmq_tests job_test.cpp transport_test.cpp)
target_link_libraries(fairmq_tests PRIVATE shmbroker::fairmq FairMQ::FairMQ)
add_dependencies(fairmq_tests fairmq_device)
