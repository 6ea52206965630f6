file(GLOB fuzz_sources CONFIGURE_DEPENDS *.cpp)
# Only Clang can link it, but the linters read it in any build.
add_executable(kernelry_fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
compile_by_folder(kernelry_fuzz)
target_link_libraries(kernelry_fuzz PRIVATE kernelry kernelry_internal)
target_link_options(kernelry_fuzz PRIVATE -fsanitize=fuzzer)
target_compile_options(kernelry_fuzz PRIVATE -O0)
