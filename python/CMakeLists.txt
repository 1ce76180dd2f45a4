# The Python package, which is the component `python`. For scikit-build-core it takes in all the libraries
# that it needs. Any other build installs it into LAZULI_PYTHON_FOLDER, and it uses the prefix's libraries.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 2.12 REQUIRED CONFIG)
# Debian's pyconfig.h includes a file beside its folder, where a compiler with its own sysroot does not look.
add_compile_options("-idirafter${Python_INCLUDE_DIRS}/..")

if(SKBUILD)
  set(package lazuli)
  set(to_libraries lib)
else()
  set(LAZULI_PYTHON_FOLDER lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages
    CACHE STRING "Where the Python package goes, within the prefix")
  set(package ${LAZULI_PYTHON_FOLDER}/lazuli)
  file(RELATIVE_PATH to_libraries /${package} /${CMAKE_INSTALL_LIBDIR})
endif()

add_custom_target(lazuli_python)
add_dependencies(lazuli_installable lazuli_python)
function(lazuli_add_extension name library)
  nanobind_add_module(${name} NOMINSIZE LTO NB_SUPPRESS_WARNINGS NB_DOMAIN lazuli ${ARGN})
  lazuli_compile_as_library(${name})
  target_link_libraries(${name} PRIVATE ${library} dlpack::dlpack)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} LIBRARY DESTINATION ${package} COMPONENT python)
  add_dependencies(lazuli_python ${name})
  if(SKBUILD)
    install(TARGETS ${library} LIBRARY DESTINATION lazuli/lib COMPONENT python NAMELINK_SKIP)
    set_property(TARGET ${library} PROPERTY VERSION) # A wheel has no symbolic links.
  endif()
endfunction()

lazuli_add_extension(_core lazuli
  bindings/array.cpp
  bindings/bind_array.cpp
  bindings/bind_functions.cpp
  bindings/bind_operators.cpp
  bindings/bind_runtime.cpp
  bindings/bind_transforms.cpp
  bindings/convert.cpp
  bindings/errors.cpp
  bindings/immediate.cpp
  bindings/indexing.cpp
  bindings/interpreter.cpp
  bindings/lines.cpp
  bindings/masked.cpp
  bindings/masks.cpp
  bindings/module.cpp
  bindings/object.cpp
  bindings/ufuncs.cpp
  bindings/view.cpp)
target_compile_options(_core PRIVATE -fno-strict-aliasing) # A number is read as an array of one.
# It must round after every op, as generated code does.
set_source_files_properties(bindings/lines.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-math-errno")
set_source_files_properties(bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS LAZULI_VERSION="${PROJECT_VERSION}")

if(LAZULI_WITH_ONNX)
  lazuli_add_extension(_onnx lazuli_onnx bindings/onnx_module.cpp)
endif()

if(SKBUILD)
  get_property(onednn GLOBAL PROPERTY LAZULI_PRIVATE_ONEDNN)
  install(PROGRAMS ${onednn} DESTINATION lazuli/lib COMPONENT python)
  install(TARGETS lazuli_lapack LIBRARY DESTINATION lazuli/lib COMPONENT python)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    \"${Python_EXECUTABLE}\" -B \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\${CMAKE_INSTALL_PREFIX}/lazuli\")"
    COMPONENT python)
else()
  install(DIRECTORY lazuli/ DESTINATION ${package} COMPONENT python PATTERN __pycache__ EXCLUDE)
endif()
