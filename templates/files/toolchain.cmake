# Every build is set up as a cross build, so one Dockerfile serves x86 and Arm hosts alike.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{MACHINE})
set(CMAKE_C_COMPILER $ENV{MACHINE}-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER $ENV{MACHINE}-linux-gnu-g++)

foreach(language C CXX)
    set(CMAKE_${language}_FLAGS_INIT
        "-fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffunction-sections -fdata-sections -fno-semantic-interposition")
endforeach()

foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT
        "-s -Wl,--gc-sections,--as-needed,-z,relro,-z,now,-z,noexecstack,-z,pack-relative-relocs")
endforeach()

foreach(language C CXX CUDA)
    set(CMAKE_${language}_COMPILER_LAUNCHER ccache)
endforeach()

# Programs and libraries share one folder in the image.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
