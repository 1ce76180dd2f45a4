# Programs of their own, so that the other tests start without protobuf.
find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
find_package(CLI11 2 REQUIRED CONFIG)
set(libraries lazuli_onnx_objects lazuli_objects ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

add_executable(lazuli_conformance conformance.cpp)
target_compile_options(lazuli_conformance PRIVATE -O0 -Wall -Wextra)
target_link_libraries(lazuli_conformance PRIVATE ${libraries} CLI11::CLI11)
add_dependencies(tests lazuli_conformance)

# The cases come with the Python package onnx.
find_package(Python3 REQUIRED)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import onnx; print(onnx.__path__[0])"
  OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
target_compile_definitions(lazuli_conformance PRIVATE LAZULI_ONNX_CASES="${package}/backend/test/data")

add_test(NAME Onnx.Conformance
  COMMAND lazuli_conformance --expect-table ${PROJECT_SOURCE_DIR}/docs/onnx_operators.md)
set_tests_properties(Onnx.Conformance PROPERTIES ${properties} COST 60)
if(LAZULI_WITH_OPENCL)
  add_test(NAME OpenCl.OnnxConformance COMMAND lazuli_conformance --device opencl --every 37 node)
  set_tests_properties(OpenCl.OnnxConformance PROPERTIES ${properties} COST 60)
endif()
