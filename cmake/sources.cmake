# Sets `sources`. Whatever lies in src/ and kernels/ is built in, so a new operator touches only its folder.
get_filename_component(source_root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_root}/src/*.cpp ${source_root}/kernels/*.cpp)
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS ${source_root}/kernels/*.json ${source_root}/kernels/*.jinja)
add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${source_root}/kernels -DOUTPUT=embedded_files.cpp
          -P ${source_root}/cmake/embed.cmake
  DEPENDS ${package_files} ${source_root}/cmake/embed.cmake
  COMMENT "Embedding the kernel packages")
list(APPEND sources embedded_files.cpp)

# Parsing these is a third of the time that most files take to compile.
set(common_headers <algorithm> <array> <cmath> <deque> <functional> <list> <map> <memory> <mutex> <optional> <set> <span>
                   <string> <unordered_map> <variant> <vector> <fmt/core.h>)
