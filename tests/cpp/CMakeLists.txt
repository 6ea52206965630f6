find_package(GTest REQUIRED)
file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernelry_tests ${test_sources})
compile_by_folder(kernelry_tests)
target_link_libraries(kernelry_tests PRIVATE kernelry kernelry_internal GTest::gtest_main)
target_include_directories(kernelry_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(kernelry_tests PRIVATE KERNELRY_TEST_PACKAGES="${PROJECT_SOURCE_DIR}/tests/packages")
# The tests' own code need not be fast, and this halves their build.
target_compile_options(kernelry_tests PRIVATE -O0)
