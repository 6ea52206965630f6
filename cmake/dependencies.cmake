# Finds the libraries, and says how to get those that are missing.
find_package(Threads REQUIRED)
find_package(hwy 1.0.3 QUIET)
find_package(fmt QUIET)
find_package(nlohmann_json QUIET)
find_package(CLI11 QUIET)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT (PROTOZERO_INCLUDE_DIR AND hwy_FOUND AND fmt_FOUND AND nlohmann_json_FOUND AND CLI11_FOUND))
  message(FATAL_ERROR "kernelry is built with Highway 1.0.3 or later, fmt, nlohmann/json, CLI11 and protozero.\n"
                      "On Debian or Ubuntu:\n"
                      "  sudo apt-get install libhwy-dev libfmt-dev nlohmann-json3-dev libcli11-dev libprotozero-dev")
endif()

# wgpu-native and its headers come from the Python wheel `wgpu`, unless KERNELRY_WGPU_DIR names a folder with them.
set(KERNELRY_WGPU_DIR "" CACHE PATH "A folder with webgpu.h, wgpu.h and the wgpu-native library")
if(NOT KERNELRY_WGPU_DIR)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('wgpu').submodule_search_locations[0])"
    OUTPUT_VARIABLE wgpu_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(KERNELRY_WGPU_DIR ${wgpu_package}/resources)
endif()
file(GLOB KERNELRY_WGPU_LIBRARY ${KERNELRY_WGPU_DIR}/*wgpu_native*${CMAKE_SHARED_LIBRARY_SUFFIX})
if(NOT KERNELRY_WGPU_LIBRARY OR NOT EXISTS ${KERNELRY_WGPU_DIR}/webgpu.h)
  message(FATAL_ERROR "wgpu-native 29 was not found. Run `pip install wgpu==0.33.0`, or set KERNELRY_WGPU_DIR.")
endif()
# A name of our own, so that an install replaces nobody else's copy.
set(webgpu_file libkernelry_wgpu${CMAKE_SHARED_LIBRARY_SUFFIX})
