# Sets `sources` and `vector_sources`.
# Whatever lies in src/ and kernels/ is built in, so a new operator touches only its folder.
get_filename_component(source_root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_root}/src/*.cpp ${source_root}/kernels/*.cpp)
if(KERNELRY_FAMILIES)
  set(others ${sources})
  list(FILTER others INCLUDE REGEX "/kernels/")
  list(FILTER others EXCLUDE REGEX "/kernels/(common|${KERNELRY_FAMILIES})/")
  list(REMOVE_ITEM sources ${others})
endif()
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS ${source_root}/kernels/*.json ${source_root}/kernels/*.jinja)
add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${source_root}/kernels -DOUTPUT=embedded_files.cpp
          -P ${source_root}/cmake/embed.cmake
  DEPENDS ${package_files} ${source_root}/cmake/embed.cmake
  COMMENT "Embedding the kernel packages")

# Those that Highway includes once for each instruction set.
foreach(file IN LISTS sources)
  file(STRINGS ${file} has_vectors REGEX "hwy/foreach_target.h")
  if(has_vectors)
    list(APPEND vector_sources ${file})
  endif()
endforeach()
set_source_files_properties(${source_root}/src/core/fmt_engine.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            SKIP_UNITY_BUILD_INCLUSION ON)
list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)

# Parsing these is half the time that most files take to compile.
set(common_headers <algorithm> <array> <atomic> <bit> <chrono> <cmath> <complex> <cstring> <deque> <filesystem> <functional>
                   <list> <map> <memory> <mutex> <numbers> <numeric> <optional> <set> <unordered_map>
                   ${source_root}/src/core/json.h ${source_root}/src/core/strided.h ${source_root}/src/core/text.h)

# Includes targets.h first in every file. GCC ignores a precompiled header that follows another, so it is part of that.
function(include_common_headers target)
  if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_compile_options(${target} PRIVATE -include ${source_root}/src/cpu/targets.h)
  else()
    target_precompile_headers(${target} PRIVATE ${source_root}/src/cpu/targets.h ${common_headers} ${ARGN})
  endif()
endfunction()

# Compiles the files of each folder as one, which halves a build. So the names that they keep to themselves must differ.
# A file that Highway includes once for each instruction set stays apart.
function(compile_by_folder target)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    get_filename_component(file ${file} ABSOLUTE)
    string(REPLACE "${source_root}/" "" relative ${file})
    if(NOT relative MATCHES "^((src|kernels|js|tests)/[a-z_]+(/rewrites|/control|/native)?|cli|python)/")
      continue()
    endif()
    string(REPLACE "/" "_" group ${CMAKE_MATCH_1})
    file(STRINGS ${file} apart REGEX "hwy/foreach_target.h|CLI/CLI.hpp")
    if(NOT apart)
      set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
