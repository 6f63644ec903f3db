add_executable(dlc-server main.cpp)
set_target_properties(dlc-server PROPERTIES OUTPUT_NAME llama-server)
target_link_libraries(dlc-server PRIVATE llama-server-impl)
