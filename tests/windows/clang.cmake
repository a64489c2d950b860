# Clang for Windows, with mingw's standard library in place of Microsoft's.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET x86_64-w64-mingw32)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Clang's cpuid.h clashes with mingw's. C10_IPHONE makes torch reach its thread-local keys through
# a function, as it does for Microsoft's compiler.
set(CMAKE_CXX_FLAGS_INIT "-D__CPUID_H -DC10_IPHONE -Wno-cpp -Wno-deprecated-declarations")
