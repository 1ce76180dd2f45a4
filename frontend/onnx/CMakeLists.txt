# lazuli::onnx is a library of its own, because protobuf brings dozens of others.
find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)

add_library(lazuli_onnx_objects OBJECT
  graphs.cpp
  interpreter.cpp
  model.cpp
  operator.cpp
  operators/activations.cpp
  operators/control.cpp
  operators/elementwise.cpp
  operators/indexing.cpp
  operators/layout.cpp
  operators/linear.cpp
  operators/normalization.cpp
  operators/quantization.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/sampling.cpp
  operators/sequences.cpp
  operators/sources.cpp
  operators/windows.cpp
  read.cpp
  survey.cpp
  tensors.cpp)
set_target_properties(lazuli_onnx_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VISIBILITY_INLINES_HIDDEN ON
  COMPILE_WARNING_AS_ERROR ${LAZULI_WARNINGS_AS_ERRORS})
target_compile_features(lazuli_onnx_objects PUBLIC cxx_std_20)
target_include_directories(lazuli_onnx_objects PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
# Operators only record ops, so optimising them hard would cost build time and gain nothing.
target_compile_options(lazuli_onnx_objects PRIVATE -Wall -Wextra -Wshadow $<$<CONFIG:Release>:-O1>)
target_link_libraries(lazuli_onnx_objects PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

add_library(lazuli_onnx SHARED)
add_library(lazuli::onnx ALIAS lazuli_onnx)
target_link_libraries(lazuli_onnx PUBLIC lazuli PRIVATE lazuli_onnx_objects)
target_link_options(lazuli_onnx PRIVATE LINKER:--as-needed LINKER:--no-undefined)
set_target_properties(lazuli_onnx PROPERTIES
  EXPORT_NAME onnx
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  INSTALL_RPATH "$ORIGIN"
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lazuli_onnx EXPORT lazuli)
