# Every build is set up as a cross build, so one Dockerfile serves x86 and Arm hosts alike.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{MACHINE})
set(CMAKE_C_COMPILER $ENV{MACHINE}-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER $ENV{MACHINE}-linux-gnu-g++)

foreach(language C CXX)
    set(CMAKE_${language}_FLAGS_INIT
        "-fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffunction-sections -fdata-sections -fno-semantic-interposition")
    # For a quicker compile, GCC collects its garbage later, and ccache does not preprocess a file before a miss.
    string(APPEND CMAKE_${language}_FLAGS_INIT " --param=ggc-min-heapsize=524288")
    set(CMAKE_${language}_COMPILER_LAUNCHER env CCACHE_DEPEND=1 ccache)
endforeach()
set(CMAKE_CUDA_COMPILER_LAUNCHER ccache)

foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT
        "-s -Wl,--gc-sections,--as-needed,-z,relro,-z,now,-z,noexecstack,-z,pack-relative-relocs")
endforeach()

# Programs and libraries share one folder in the image.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
