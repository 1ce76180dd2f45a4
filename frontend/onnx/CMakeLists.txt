# lazuli::onnx is a library of its own, because protobuf brings dozens of others.
find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)

add_library(lazuli_onnx_objects OBJECT
  graphs.cpp
  interpreter.cpp
  model.cpp
  model_files.cpp
  narrow_nodes.cpp
  narrow_types.cpp
  operator.cpp
  operators/activations.cpp
  operators/attention.cpp
  operators/block_weights.cpp
  operators/classical.cpp
  operators/control.cpp
  operators/detection.cpp
  operators/elementwise.cpp
  operators/fused_attention.cpp
  operators/fused_layer.cpp
  operators/graph_control.cpp
  operators/grouped_attention.cpp
  operators/indexing.cpp
  operators/layout.cpp
  operators/linear.cpp
  operators/normalization.cpp
  operators/quantization.cpp
  operators/quantized_layer.cpp
  operators/random.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/regions.cpp
  operators/sampling.cpp
  operators/sequences.cpp
  operators/signal.cpp
  operators/sources.cpp
  operators/trees.cpp
  operators/windows.cpp
  order.cpp
  origin.cpp
  quantized_weights.cpp
  read.cpp
  runner.cpp
  seeds.cpp
  sketch.cpp
  survey.cpp
  tensors.cpp
  tidy.cpp
  upgrade.cpp
  variants.cpp)
lazuli_compile_as_library(lazuli_onnx_objects)
lazuli_precompile(lazuli_onnx_objects)
# Operators only record ops, so optimising them hard would cost build time and gain nothing.
target_compile_options(lazuli_onnx_objects PRIVATE $<$<CONFIG:Release>:-O1>)
# Where protobuf's headers see ThreadSanitizer, they lay messages out differently from a prebuilt libonnx.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  set(header ${CMAKE_CURRENT_BINARY_DIR}/hide_sanitizer.hpp)
  file(CONFIGURE OUTPUT ${header} CONTENT "#include <absl/base/config.h>\n#undef ABSL_HAVE_THREAD_SANITIZER\n")
  target_compile_options(lazuli_onnx_objects PUBLIC "SHELL:-include \"${header}\"")
endif()
target_link_libraries(lazuli_onnx_objects PRIVATE lazuli_common ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

lazuli_add_library(lazuli_onnx onnx)
target_link_libraries(lazuli_onnx PUBLIC lazuli PRIVATE lazuli_onnx_objects)
target_link_options(lazuli_onnx PRIVATE LINKER:--as-needed)
