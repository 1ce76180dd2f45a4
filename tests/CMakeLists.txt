find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

add_executable(lazuli_tests
  backends/elementwise_test.cpp
  backends/loops_test.cpp
  backends/onednn_test.cpp
  cases_test.cpp
  examples/minilm_test.cpp
  frontend/compile_test.cpp
  frontend/errors_test.cpp
  frontend/explain_test.cpp
  frontend/graph_test.cpp
  frontend/io_test.cpp
  frontend/ops_test.cpp
  frontend/types_test.cpp
  ir/text_test.cpp
  ir/verify_test.cpp
  passes/fusion_test.cpp
  passes/memory_test.cpp
  passes/rewrite_test.cpp
  random_graph_test.cpp
  runtime/runtime_test.cpp
  runtime/scope_test.cpp
  support/random_program.cpp
  support/testing.cpp
  tools/cli_test.cpp
  ${PROJECT_SOURCE_DIR}/examples/minilm/model.cpp)
# Tests take far longer to optimise than to run.
target_compile_options(lazuli_tests PRIVATE -O0 -Wall -Wextra)
target_link_libraries(lazuli_tests PRIVATE lazuli_objects GTest::gtest_main nlohmann_json::nlohmann_json)
set_source_files_properties(tools/cli_test.cpp PROPERTIES
  COMPILE_DEFINITIONS LAZULI_COMMAND="$<TARGET_FILE:lazuli_cli>")
gtest_discover_tests(lazuli_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT 3600
  ENVIRONMENT OMP_WAIT_POLICY=passive) # Tests run side by side, so idle threads must not spin.

# Installs the package, and builds and runs a project of its own against that.
add_test(NAME Package.BuildsAndPassesTheContract COMMAND ${CMAKE_COMMAND}
  -DBUILD_DIR=${PROJECT_BINARY_DIR}
  -DGENERATOR=${CMAKE_GENERATOR}
  -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DLAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
  -DGTest_DIR=${GTest_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)

add_custom_target(tests DEPENDS lazuli_cli lazuli_tests)
