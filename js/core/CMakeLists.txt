# The core as one WebAssembly module without glue code; `./dev js` builds it with Emscripten.
cmake_minimum_required(VERSION 3.22)
project(kernelry_wasm LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# The host's headers of these libraries serve, but no other header of the host may be seen. Highway has float64 in
# WebAssembly only from 1.1, so KERNELRY_HEADERS may name a folder with a newer one than the system's.
foreach(header hwy/highway.h fmt/format.h nlohmann/json.hpp protozero/pbf_writer.hpp)
  get_filename_component(library ${header} DIRECTORY)
  find_path(${library}_ROOT ${header} HINTS ${KERNELRY_HEADERS} PATHS /usr/include /usr/local/include /opt/homebrew/include
            NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
  file(CREATE_LINK ${${library}_ROOT}/${library} ${PROJECT_BINARY_DIR}/include/${library} SYMBOLIC)
endforeach()

include(${root}/cmake/sources.cmake)
list(FILTER sources EXCLUDE REGEX "src/webgpu/native/|src/core/background")
file(GLOB own_sources CONFIGURE_DEPENDS *.cpp)

set(loading_sources ${sources})
list(FILTER loading_sources INCLUDE REGEX "/src/(formats|graph|harness|jinja|package|tune)/")
list(REMOVE_ITEM sources ${vector_sources} ${loading_sources})

include_directories(${root}/include ${root}/src ${root}/kernels)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include)
add_compile_definitions(NDEBUG HWY_COMPILE_ONLY_STATIC)
add_compile_options(-msimd128 -fwasm-exceptions -ffp-contract=off -Wall -Wextra -Wno-sign-compare)

# The download is small because only the vector code is built for speed, and what runs once for size alone.
add_library(loading OBJECT ${loading_sources})
target_compile_options(loading PRIVATE -Oz)
include_common_headers(loading)
compile_by_folder(loading)

add_library(vectors OBJECT ${vector_sources})
target_compile_options(vectors PRIVATE -O2)
include_common_headers(vectors <hwy/base.h>)

add_executable(kernelry ${sources} ${own_sources})
target_link_libraries(kernelry PRIVATE loading vectors)
set_target_properties(kernelry PROPERTIES SUFFIX .wasm)
target_compile_options(kernelry PRIVATE -Os)
include_common_headers(kernelry)
compile_by_folder(kernelry)
# Optimizing at the link would save a tenth of the size, but needs a newer Binaryen than Emscripten's package brings.
target_link_options(kernelry PRIVATE -O1 -Wl,--strip-all,--compress-relocations -fwasm-exceptions --no-entry
                    -sSTANDALONE_WASM -sFILESYSTEM=0 -sERROR_ON_UNDEFINED_SYMBOLS=0 -sALLOW_MEMORY_GROWTH
                    -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB -Wl,--stack-first)
