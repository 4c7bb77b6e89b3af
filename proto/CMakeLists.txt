add_library(shmbroker_proto STATIC config_text.cpp crash_point.cpp messages.cpp sizes.cpp text.cpp)
shmbroker_layer(shmbroker_proto PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# The public headers define the words that both sides use: Errc, Pattern and Link.
target_include_directories(shmbroker_proto PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(shmbroker_proto PUBLIC nlohmann_json::nlohmann_json)
target_compile_definitions(shmbroker_proto PRIVATE SHMBROKER_RELEASE="${PROJECT_VERSION}")
