# Builds llama.cpp as static libraries on top of the finished ggml, and then the server layer once it is there.
cmake_minimum_required(VERSION 3.25)
project(dlc-llama C CXX)

foreach(library ggml-base ggml)
    add_library(${library} SHARED IMPORTED GLOBAL)
    set_target_properties(${library} PROPERTIES
        IMPORTED_LOCATION /out/lib${library}.so
        INTERFACE_INCLUDE_DIRECTORIES /src/llama.cpp/ggml/include
        INTERFACE_COMPILE_DEFINITIONS "GGML_SHARED;GGML_BACKEND_DL")
endforeach()
target_link_libraries(ggml INTERFACE ggml-base)

set(BUILD_SHARED_LIBS OFF CACHE BOOL "")
set(CMAKE_OPTIMIZE_DEPENDENCIES ON) # or cpp-httplib would compile twice: before our hooks and after
foreach(part COMMON TOOLS SERVER)
    set(LLAMA_BUILD_${part} ON CACHE BOOL "")
endforeach()
find_package(OpenSSL REQUIRED) # llama.cpp would only warn, and ship without HTTPS

# The arithmetic is in ggml. What is left here is parsing and bookkeeping, most of it rarely run.
set(CMAKE_C_FLAGS_RELEASE "-Os -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELEASE "-Os -DNDEBUG")
add_subdirectory(/src/llama.cpp llama.cpp EXCLUDE_FROM_ALL)
target_compile_options(llama PRIVATE -O2) # tokenizer, sampler and graph building run for every token

if(EXISTS /src/server)
    add_subdirectory(/src/server server)
endif()
