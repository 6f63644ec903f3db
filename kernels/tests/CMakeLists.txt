# The kernels' tests, once for each kind of processor. They need no llama.cpp, and run on any machine.
add_library(kernel-tests OBJECT test_attention.cpp test_chains.cpp test_matmul.cpp test_team.cpp)
target_include_directories(kernel-tests PUBLIC ..)

file(GLOB kernels CONFIGURE_DEPENDS ../*.cpp)
list(FILTER kernels EXCLUDE REGEX dispatch)
set(emulation -march=native -Wno-psabi -include ${CMAKE_CURRENT_SOURCE_DIR}/emulation.h)

function(test_kernels kind)
    add_library(kernels-${kind} OBJECT ${kernels})
    target_compile_options(kernels-${kind} PRIVATE ${emulation} ${ARGN})
    add_executable(test-kernels-${kind})
    target_link_libraries(test-kernels-${kind} doctest-main kernel-tests kernels-${kind})
endfunction()

test_kernels(avx2 -DDLC_VECTOR_BITS=256)
test_kernels(avx2-optimised -DDLC_VECTOR_BITS=256 -O2 -fno-sanitize=all) # with fused multiply-adds, as shipped
test_kernels(avx2-vnni -DDLC_VECTOR_BITS=256 -DDLC_VNNI)
test_kernels(avx512 -DDLC_VECTOR_BITS=512)
test_kernels(avx512-vnni -DDLC_VECTOR_BITS=512 -DDLC_VNNI)
