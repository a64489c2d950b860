# _torch_ocl_build/native.py runs this, after it has written the folder `generated`. It sets:
#   TORCH            torch's folder
#   TORCH_BUILD      a number that differs for each build of torch
#   GENERATED        the names of the generated files to compile
#   BINDINGS         the file name of the bindings, for each Python to build them for
#   PYTHON_INCLUDES  the folder of each one's Python.h
cmake_minimum_required(VERSION 3.22)
project(torch_ocl CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

# What is missing, and which package has it.
include(CheckCXXSourceCompiles)
function(need header what)
  unset(found CACHE)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_INCLUDES ${ARGN})
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_cxx_source_compiles("#include <${header}>" found)
  if(NOT found)
    message(SEND_ERROR "To build its library, torch-ocl needs ${what}.")
  endif()
endfunction()
need(span "a C++20 compiler, which '${CMAKE_CXX_COMPILER}' is not")
if(WIN32)
  need(CL/cl.h "CL/cl.h. Add the folder of Khronos's OpenCL headers to the variable INCLUDE")
else()
  need(CL/cl.h "CL/cl.h (opencl-c-headers on Debian and Ubuntu, opencl-headers on Fedora)")
endif()
foreach(folder IN LISTS PYTHON_INCLUDES)
  need(Python.h "Python.h (python3-dev on Debian and Ubuntu, python3-devel on Fedora)" "${folder}")
endforeach()

# TorchConfig.cmake would ask for CUDA's toolkit wherever torch is a CUDA build.
include_directories(. "${PROJECT_BINARY_DIR}" ..)
include_directories(SYSTEM "${TORCH}/include" "${TORCH}/include/torch/csrc/api/include"
                    "${TORCH}/include/kineto")
link_directories("${TORCH}/lib")
add_compile_definitions(AT_PER_OPERATOR_HEADERS "OCL_BUILT_FOR=${TORCH_BUILD}")
file(STRINGS "${TORCH}/include/ATen/TensorMeta.h" named_tensors REGEX DimnameList)
if(named_tensors)
  add_compile_definitions(OCL_NAMED_TENSORS)
endif()

if(MSVC)
  # Without /Zc:inline, every inlined template would count towards a library's 65,535 exports.
  add_compile_options(/permissive- /bigobj /utf-8 /Zc:preprocessor /Zc:__cplusplus /Zc:inline)
else()
  set(CMAKE_CXX_FLAGS_RELEASE "-DNDEBUG")
  set(fast -O2)
  set(quick_to_build -O1)
  add_compile_options(-Wall -Wpedantic -Wno-sign-compare
                      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
                      $<$<CXX_COMPILER_ID:Clang>:-Wno-inconsistent-missing-override>)
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX _USE_MATH_DEFINES _CRT_SECURE_NO_WARNINGS)
  set(other_system os_posix)
  set(system_libraries advapi32)
else()
  set(other_system os_windows)
  set(system_libraries ${CMAKE_DL_LIBS} pthread)
endif()

# Even an empty file takes seconds after PyTorch's headers, so `batch` files are compiled as one.
# CXXFLAGS come again at the end, where they win.
function(compile target optimisation batch)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch})
  target_compile_options(${target} PRIVATE ${${optimisation}} "SHELL:$ENV{CXXFLAGS}")
endfunction()

function(part name optimisation batch)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/${other_system}[^/]*$")
  add_library(${name} OBJECT ${sources})
  compile(${name} ${optimisation} ${batch})
endfunction()

set(for_counting advice build device discovery disk_cache opencl os_* probe properties quirks settings)
list(TRANSFORM for_counting REPLACE ".+" "runtime/\\0.cpp")
part(discovery fast 0 ${for_counting})
file(GLOB rest RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS runtime/*.cpp)
file(GLOB taken RELATIVE "${PROJECT_SOURCE_DIR}" ${for_counting})
list(REMOVE_ITEM rest ${taken})
part(runtime fast 0 ${rest})

part(device fast 0 device/*.cpp)
# Its macros change what torch's headers declare.
set_source_files_properties(device/profiler.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
part(comm quick_to_build 0 comm/*.cpp)
part(engines fast 13 launch/*.cpp engines/*/*.cpp)
part(ops quick_to_build 18 ops/*.cpp ops/*/*.cpp)
list(TRANSFORM GENERATED PREPEND "${PROJECT_BINARY_DIR}/generated/")
add_library(registrations OBJECT ${GENERATED})
compile(registrations quick_to_build 20)
# Without it, a change to a kernel would compile the registrations again.
set_source_files_properties("${PROJECT_BINARY_DIR}/generated/kernel_sources.cpp" PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

# It needs only libtorch.
add_library(torch_ocl SHARED)
target_link_libraries(torch_ocl PRIVATE discovery runtime device comm engines ops registrations
                      c10 torch_cpu ${system_libraries})

# These need only libc10, so that they start at once.
foreach(program count_devices compile_programs)
  add_executable(${program} programs/${program}.cpp)
  target_link_libraries(${program} discovery c10 ${system_libraries})
  compile(${program} quick_to_build 0)
endforeach()

part(trial quick_to_build 0 programs/try_recipe.cpp)
add_executable(try_recipe)
target_link_libraries(try_recipe trial torch_ocl c10 torch_cpu)

target_precompile_headers(device PRIVATE precompiled.h)
foreach(target comm engines ops registrations trial)
  target_precompile_headers(${target} REUSE_FROM device)
endforeach()

if(NOT WIN32)
  # With --no-undefined, a function that differs from its declaration fails by name.
  target_link_options(torch_ocl PRIVATE LINKER:--no-undefined,-Bsymbolic-functions)
  target_link_options(try_recipe PRIVATE LINKER:--allow-shlib-undefined)
endif()

file(GLOB sources CONFIGURE_DEPENDS python/*.cpp)
foreach(file folder IN ZIP_LISTS BINDINGS PYTHON_INCLUDES)
  string(MAKE_C_IDENTIFIER "bindings${file}" target)
  add_library(${target} MODULE ${sources})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX ""
                        CXX_VISIBILITY_PRESET hidden WINDOWS_EXPORT_ALL_SYMBOLS OFF)
  target_include_directories(${target} SYSTEM PRIVATE "${folder}")
  target_link_libraries(${target} torch_ocl c10 torch_cpu torch_python)
  if(WIN32)
    target_link_directories(${target} PRIVATE "${folder}/../libs")
  endif()
  compile(${target} quick_to_build 0)
  target_precompile_headers(${target} REUSE_FROM device)
endforeach()
