# Our layer, as a part of the llama.cpp build that templates/files/llama sets up.
file(GLOB sources *.cpp core/*.cpp http/*.cpp start/*.cpp)
add_executable(dlc-server ${sources})
set_target_properties(dlc-server PROPERTIES OUTPUT_NAME llama-server)
target_compile_features(dlc-server PRIVATE cxx_std_20)
target_compile_options(dlc-server PRIVATE -Wall -Wextra -Wno-unused-function)
target_include_directories(dlc-server PRIVATE . hooks)
target_link_libraries(dlc-server PRIVATE llama-server-impl)
target_link_options(dlc-server PRIVATE LINKER:--wrap=ggml_backend_buffer_clear)

foreach(patched cpp-httplib llama-server-impl server-context)
    target_include_directories(${patched} PRIVATE hooks)
endforeach()

# Connections may idle for minutes, and by default each would wake a hundred times a second.
target_compile_definitions(cpp-httplib PRIVATE CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=200000)

set_source_files_properties(${llama.cpp_SOURCE_DIR}/tools/mtmd/mtmd-helper.cpp TARGET_DIRECTORY mtmd PROPERTIES
    COMPILE_OPTIONS "-include;${CMAKE_CURRENT_SOURCE_DIR}/hooks/dlc-images.h;-Wno-sign-compare"
    COMPILE_DEFINITIONS STBI_MAX_DIMENSIONS=dlc::longest_image_side)
