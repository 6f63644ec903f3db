# Trims the CPU variants that GGML_CPU_ALL_VARIANTS defines.

set(ggml_sources /src/llama.cpp/ggml/src)

# These files, half of a variant's compile time, depend on the vector width and on no later extension.
set(width_only_sources ggml-cpu/ops.cpp ggml-cpu/binary-ops.cpp ggml-cpu/unary-ops.cpp ggml-cpu/repack.cpp)

# Compiles those files once for a family, with the flags of its oldest member.
function(share_objects oldest)
    if(NOT TARGET ggml-cpu-${oldest})
        return()
    endif()
    list(TRANSFORM width_only_sources PREPEND ${ggml_sources}/ OUTPUT_VARIABLE paths)
    add_library(${oldest}-objects OBJECT EXCLUDE_FROM_ALL ${paths})
    foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS COMPILE_FEATURES INCLUDE_DIRECTORIES)
        set_property(TARGET ${oldest}-objects PROPERTY ${property} $<TARGET_PROPERTY:ggml-cpu-${oldest},${property}>)
    endforeach()
    set_target_properties(${oldest}-objects PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
    foreach(variant ${oldest} ${ARGN})
        if(TARGET ggml-cpu-${variant})
            get_target_property(sources ggml-cpu-${variant} SOURCES)
            list(REMOVE_ITEM sources ${width_only_sources})
            set_property(TARGET ggml-cpu-${variant} PROPERTY SOURCES ${sources} $<TARGET_OBJECTS:${oldest}-objects>)
        endif()
    endforeach()
endfunction()

share_objects(haswell alderlake)
share_objects(skylakex cannonlake cascadelake icelake cooperlake zen4 sapphirerapids)

# A module is reached through two functions, so the linker can drop what they never call.
file(WRITE ${CMAKE_BINARY_DIR}/module.map "{ global: ggml_backend_init; ggml_backend_score; local: *; };\n")
file(WRITE ${CMAKE_BINARY_DIR}/unwanted.c "typedef int unwanted;\n")

get_directory_property(targets DIRECTORY ${ggml_sources} BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^ggml-cpu-")
list(FILTER targets EXCLUDE REGEX "-feats$")
foreach(target ${targets})
    string(REPLACE ggml-cpu- "" variant ${target})
    if(variant IN_LIST DLC_VARIANTS)
        set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
        target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_BINARY_DIR}/module.map)
    else()
        # libggml depends on every variant, and CMake cannot take a dependency back.
        set_target_properties(${target} PROPERTIES
            SOURCES ${CMAKE_BINARY_DIR}/unwanted.c LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unwanted)
    endif()
endforeach()

foreach(variant ${DLC_VARIANTS})
    if(NOT TARGET ggml-cpu-${variant})
        message(FATAL_ERROR "This llama.cpp has no CPU variant '${variant}'. Leave it out of the buildspec's variants.")
    endif()
endforeach()
