# An install holds the library, wgpu-native, the command, the headers and the CMake package.
# A wheel holds the same inside the Python package, and Highway as well.
include(CMakePackageConfigHelpers)

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
  get_target_property(hwy_library hwy::hwy LOCATION)
  if(NOT hwy_library MATCHES "\\.a$")
    file(REAL_PATH ${hwy_library} hwy_library)
    string(REGEX MATCH "libhwy\\.so\\.[0-9]+" hwy_soname ${hwy_library})
    install(FILES ${hwy_library} DESTINATION lib RENAME ${hwy_soname})
  endif()
endif()

set_target_properties(kernelry PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(kernelry_cli PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS kernelry EXPORT kernelry LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kernelry_cli)
install(FILES ${PROJECT_BINARY_DIR}/lib/${webgpu_file} DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kernelry)
install(EXPORT kernelry NAMESPACE kernelry:: FILE kernelry-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(kernelry-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kernelry-config-version.cmake DESTINATION ${package_folder})
