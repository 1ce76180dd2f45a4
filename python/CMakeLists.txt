# The extensions of the Python package. scikit-build-core installs the component `python`.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 2.12 REQUIRED CONFIG)
# Debian's pyconfig.h includes a file beside its folder, where a compiler with its own sysroot does not look.
add_compile_options("-idirafter${Python_INCLUDE_DIRS}/..")

add_custom_target(lazuli_python)
function(lazuli_add_extension name library)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP LTO NB_SUPPRESS_WARNINGS NB_DOMAIN lazuli ${ARGN})
  lazuli_compile_as_library(${name})
  target_link_libraries(${name} PRIVATE ${library} dlpack::dlpack)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/lib" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name} LIBRARY DESTINATION lazuli COMPONENT python)
  install(TARGETS ${library} LIBRARY DESTINATION lazuli/lib COMPONENT python NAMELINK_SKIP)
  add_dependencies(lazuli_python ${name})
  # A wheel has no symbolic links.
  set_property(TARGET ${library} PROPERTY VERSION)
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
install(TARGETS lazuli_lapack LIBRARY DESTINATION lazuli/lib COMPONENT python)

if(LAZULI_WITH_ONNX)
  lazuli_add_extension(_onnx lazuli_onnx bindings/onnx_module.cpp)
endif()

install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  \"${Python_EXECUTABLE}\" -B \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\${CMAKE_INSTALL_PREFIX}/lazuli\")"
  COMPONENT python)
