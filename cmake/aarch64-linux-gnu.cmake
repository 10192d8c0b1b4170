# Cross-compiles for 64-bit Arm with Debian's compiler, against the libraries that scripts/aarch64.sh
# unpacks or those of another SAKER_SYSROOT. Tests run under qemu-user.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_SYSROOT ${SAKER_SYSROOT})
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SAKER_SYSROOT)

# protoc and flatc are the host's.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${SAKER_SYSROOT})
