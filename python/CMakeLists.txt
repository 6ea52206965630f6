find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE module.cpp arrays.cpp calls.cpp cancellation.cpp cases.cpp
                    generate.cpp session.cpp values.cpp)
target_link_libraries(_core PRIVATE kernelry kernelry_internal)
compile_by_folder(_core)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/kernelry)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
else()
  # The build tree's python/ folder is importable as it is.
  file(GLOB package_sources CONFIGURE_DEPENDS kernelry/*.py kernelry/*.pyi kernelry/py.typed)
  foreach(source IN LISTS package_sources)
    get_filename_component(name ${source} NAME)
    configure_file(${source} kernelry/${name} COPYONLY)
  endforeach()
  file(CREATE_LINK ../../bin ${CMAKE_CURRENT_BINARY_DIR}/kernelry/bin SYMBOLIC)
endif()
