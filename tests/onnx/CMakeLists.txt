# Programs of their own, so that the other tests start without protobuf.
find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
find_package(CLI11 2 REQUIRED CONFIG)
set(libraries lazuli_onnx_objects lazuli_objects ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

add_executable(lazuli_conformance conformance.cpp)
lazuli_compile_as_test(lazuli_conformance)
target_link_libraries(lazuli_conformance PRIVATE ${libraries} CLI11::CLI11)

add_executable(lazuli_onnx_tests
  attention_test.cpp
  bad_model_test.cpp
  cli_test.cpp
  detection_test.cpp
  fused_test.cpp
  irregular_model_test.cpp
  loops_test.cpp
  meaning_test.cpp
  model_test.cpp
  models.cpp
  optional_input_test.cpp
  quantized_test.cpp
  random_test.cpp
  recurrent_test.cpp
  resize_test.cpp
  signal_test.cpp
  sizes_test.cpp
  trees_test.cpp)
lazuli_compile_as_test(lazuli_onnx_tests)
lazuli_precompile(lazuli_onnx_tests ${test_headers})
target_link_libraries(lazuli_onnx_tests PRIVATE ${libraries} lazuli_test_support GTest::gtest_main)
set_source_files_properties(cli_test.cpp PROPERTIES
  COMPILE_DEFINITIONS LAZULI_COMMAND="$<TARGET_FILE:lazuli_cli>")
add_dependencies(tests lazuli_cli lazuli_conformance lazuli_onnx_tests)

# The cases come with the Python package onnx.
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import onnx; print(onnx.__path__[0])"
  OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(cases ${package}/backend/test/data)
set_source_files_properties(conformance.cpp model_test.cpp PROPERTIES
  COMPILE_DEFINITIONS LAZULI_ONNX_CASES="${cases}")
set(relu_model ${cases}/node/test_relu/model.onnx PARENT_SCOPE)

gtest_discover_tests(lazuli_onnx_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  TEST_FILTER "-*/opencl*" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES ${properties})
add_test(NAME Onnx.Conformance
  COMMAND lazuli_conformance --expect-table ${PROJECT_SOURCE_DIR}/docs/onnx_operators.md)
set_tests_properties(Onnx.Conformance PROPERTIES ${properties} COST 60)
add_test(NAME Onnx.PassesTheContract
  COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:$<TARGET_FILE_DIR:lazuli_cli>
    ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/onnx_files.py)
set_tests_properties(Onnx.PassesTheContract PROPERTIES ${properties})
if(LAZULI_WITH_OPENCL)
  add_test(NAME OpenCl.OnnxConformance COMMAND lazuli_conformance --device opencl --every 37 node)
  add_test(NAME OpenCl.Onnx COMMAND lazuli_onnx_tests --gtest_brief=1 --gtest_filter=*/opencl_gpu*)
  add_test(NAME OpenCl.OnnxAsCpu COMMAND lazuli_onnx_tests --gtest_brief=1 --gtest_filter=*/opencl*-*/opencl_gpu*)
  set_tests_properties(OpenCl.OnnxConformance OpenCl.Onnx OpenCl.OnnxAsCpu PROPERTIES ${properties} COST 60)
  set_tests_properties(OpenCl.OnnxAsCpu PROPERTIES LABELS release)
endif()
