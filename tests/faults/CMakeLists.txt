add_library(failing_webgpu MODULE failing_webgpu.cpp)
target_include_directories(failing_webgpu SYSTEM PRIVATE ${KERNELRY_WGPU_DIR})
target_link_libraries(failing_webgpu PRIVATE ${KERNELRY_WGPU_LIBRARY} ${CMAKE_DL_LIBS})
