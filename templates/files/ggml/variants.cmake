# Trims the CPU variants that GGML_CPU_ALL_VARIANTS defines, and gives them our kernels.

set(ggml_sources ${dlc_sources}/llama.cpp/ggml/src)

# Compiles files once for a family of variants, with the flags of its oldest member.
function(share_objects name paths oldest)
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${paths})
    foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS COMPILE_FEATURES INCLUDE_DIRECTORIES)
        set_property(TARGET ${name} PROPERTY ${property} $<TARGET_PROPERTY:ggml-cpu-${oldest},${property}>)
    endforeach()
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             C_VISIBILITY_PRESET hidden)
    string(REPLACE ${ggml_sources}/ "" replaced "${paths}")
    foreach(variant ${oldest} ${ARGN})
        if(TARGET ggml-cpu-${variant})
            get_target_property(sources ggml-cpu-${variant} SOURCES)
            list(REMOVE_ITEM sources ${replaced})
            set_property(TARGET ggml-cpu-${variant} PROPERTY SOURCES ${sources} $<TARGET_OBJECTS:${name}>)
        endif()
    endforeach()
endfunction()

# Usage: share(FILE... AMONG OLDEST VARIANT...). Another llama.cpp may lack some of the files.
function(share)
    cmake_parse_arguments(arg "" "" AMONG ${ARGV})
    list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND ${ggml_sources}/ggml-cpu/)
    file(GLOB paths ${arg_UNPARSED_ARGUMENTS})
    list(GET arg_AMONG 0 oldest)
    string(MAKE_C_IDENTIFIER "${oldest}-${ARGV0}" name)
    if(paths)
        share_objects(${name} "${paths}" ${arg_AMONG})
    endif()
endfunction()

function(add_kernels oldest)
    file(GLOB paths ${dlc_sources}/kernels/*.cpp)
    share_objects(${oldest}-kernels "${paths}" ${ARGV})
    target_compile_features(${oldest}-kernels PRIVATE cxx_std_20)
    # Left to regroup a tile's sums, GCC runs out of registers, and the products take twice as long.
    target_compile_options(${oldest}-kernels PRIVATE -O2 -fno-tree-reassoc -fno-tree-ter)
    target_compile_options(${oldest}-kernels PRIVATE -mprfchw) # Haswell lacks that prefetch, and skips it
    foreach(variant ${ARGV})
        if(TARGET ggml-cpu-${variant})
            target_compile_definitions(ggml-cpu-${variant} PRIVATE DLC_KERNELS)
        endif()
    endforeach()
endfunction()

if(TARGET ggml-cpu-haswell)
    set(sse x64 sse42)
    set(avx sandybridge ivybridge piledriver)
    set(avx2 haswell alderlake)
    set(avx512 skylakex cannonlake)
    set(vnni cascadelake icelake)
    set(bf16 cooperlake zen4 sapphirerapids)
    set(no_amx ${sse} ${avx} ${avx2} ${avx512} ${vnni} cooperlake zen4)

    # A file is shared where the later members would compile the same code from it, or never run it.
    share(amx/*.cpp hbm.cpp traits.cpp AMONG ${no_amx})
    share(repack.cpp arch/x86/repack.cpp AMONG ${sse} ${avx}) # nothing is repacked without AVX2
    share(tiled/*.cpp AMONG ${sse})
    share(tiled/tiled.cpp AMONG ${avx})

    set(by_width ops.cpp binary-ops.cpp unary-ops.cpp repack.cpp quants.c)
    share(${by_width} vec.cpp tiled/*.cpp AMONG ${avx2})
    share(${by_width} AMONG ${avx512} ${vnni} ${bf16})
    share(tiled/*.cpp arch/x86/repack.cpp llamafile/sgemm.cpp AMONG ${avx512})
    share(tiled/*.cpp arch/x86/repack.cpp AMONG ${vnni} ${bf16})
    share(llamafile/sgemm.cpp AMONG ${vnni})
    share(vec.cpp AMONG ${avx512} ${vnni})
    share(llamafile/sgemm.cpp vec.cpp AMONG ${bf16})

    add_kernels(haswell)
    add_kernels(alderlake)
    add_kernels(${avx512})
    add_kernels(${vnni} ${bf16})
endif()

# A module is reached through two functions, so the linker can drop what they never call.
file(WRITE ${CMAKE_BINARY_DIR}/module.map "{ global: ggml_backend_init; ggml_backend_score; local: *; };\n")
file(WRITE ${CMAKE_BINARY_DIR}/unwanted.c "typedef int unwanted;\n")

get_directory_property(targets DIRECTORY ${ggml_sources} BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^ggml-cpu-")
list(FILTER targets EXCLUDE REGEX "-feats$")
foreach(target ${targets})
    string(REPLACE ggml-cpu- "" variant ${target})
    target_include_directories(${target} PRIVATE ${dlc_sources}/kernels)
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
