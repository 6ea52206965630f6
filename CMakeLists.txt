cmake_minimum_required(VERSION 3.22)
project(kernelry VERSION 0.1.0 LANGUAGES CXX)

option(KERNELRY_TESTS "Build the C++ tests, benchmarks and examples" OFF)
option(KERNELRY_PYTHON "Build the Python module" OFF)
set(KERNELRY_SANITIZE "" CACHE STRING "With Clang: address, which brings UBSan and libFuzzer's coverage, or thread")
set(KERNELRY_LEFT_OUT "" CACHE STRING "Highway's targets not to build, such as HWY_AVX3|HWY_SSE4")
set(KERNELRY_FAMILIES "" CACHE STRING "For tests: the only folders of kernels/ to compile, such as gemm|map|window")

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# Without contraction, a result depends only on the operations as they are written.
add_compile_options(-Wall -Wextra -Wno-sign-compare -ffp-contract=off)
if(KERNELRY_SANITIZE STREQUAL address)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                      -fsanitize-address-outline-instrumentation # which compiles sooner
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
elseif(KERNELRY_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${KERNELRY_SANITIZE})
  add_link_options(-fsanitize=${KERNELRY_SANITIZE})
endif()

if(KERNELRY_LEFT_OUT)
  add_compile_definitions("HWY_BROKEN_TARGETS=(${KERNELRY_LEFT_OUT})")
endif()

# The build tree has the layout of an install, and is the Python package's too.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/sources.cmake)

# What the library's own code, the command and the tests see beyond the public headers.
add_library(kernelry_internal INTERFACE)
target_include_directories(kernelry_internal INTERFACE src kernels)
target_include_directories(kernelry_internal SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

add_library(kernelry SHARED ${sources})
add_library(kernelry::kernelry ALIAS kernelry)
target_compile_features(kernelry PUBLIC cxx_std_20)
target_include_directories(kernelry PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(kernelry SYSTEM PRIVATE ${KERNELRY_WGPU_DIR} ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(kernelry PRIVATE $<BUILD_INTERFACE:kernelry_internal> hwy::hwy nlohmann_json::nlohmann_json
                      Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kernelry PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(intrinsics <immintrin.h>)
endif()
include_common_headers(kernelry <hwy/base.h> ${intrinsics})
compile_by_folder(kernelry)
if(KERNELRY_SANITIZE)
  # Optimized, some of these take a quarter of an hour. Tracing their loops' comparisons would only slow the fuzzer.
  set_source_files_properties(${vector_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
                              "-O0;-fno-sanitize-coverage=trace-cmp;-include${PROJECT_SOURCE_DIR}/src/cpu/targets.h")
endif()
target_link_options(kernelry PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,-Bsymbolic-functions>)
target_compile_definitions(kernelry PRIVATE KERNELRY_WEBGPU_FILE="${webgpu_file}")
configure_file(${KERNELRY_WGPU_LIBRARY} lib/${webgpu_file} COPYONLY)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(kernelry_cli ${cli_sources})
set_target_properties(kernelry_cli PROPERTIES OUTPUT_NAME kernelry)
target_link_libraries(kernelry_cli PRIVATE kernelry kernelry_internal CLI11::CLI11)
compile_by_folder(kernelry_cli)
target_compile_definitions(kernelry_cli PRIVATE KERNELRY_VERSION="${PROJECT_VERSION}")

include(cmake/install.cmake)
if(KERNELRY_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(KERNELRY_TESTS)
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/faults)
  add_subdirectory(tests/fuzz)
  # Never built: it shows the linters how to read the WebAssembly front.
  file(GLOB js_sources CONFIGURE_DEPENDS js/core/*.cpp)
  add_library(kernelry_js OBJECT EXCLUDE_FROM_ALL ${js_sources})
  target_link_libraries(kernelry_js PRIVATE kernelry kernelry_internal hwy::hwy)
  compile_by_folder(kernelry_js)
  add_executable(tiny_call bench/tiny_call.cpp)
  add_executable(cycles bench/cycles.cpp)
  add_executable(fma_peak bench/fma_peak.cpp)
  add_executable(custom_kernel examples/custom_kernel/main.cpp)
  target_link_libraries(tiny_call PRIVATE kernelry)
  target_link_libraries(cycles PRIVATE kernelry)
  target_link_libraries(custom_kernel PRIVATE kernelry)
  target_link_libraries(fma_peak PRIVATE hwy::hwy)
  target_include_directories(fma_peak PRIVATE bench src)
endif()
