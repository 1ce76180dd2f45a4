find_package(GTest REQUIRED CONFIG)
include(GoogleTest)

add_executable(lazuli_tests
  cases_test.cpp
  random_graph_test.cpp
  support/random_program.cpp
  support/testing.cpp)
# Tests take far longer to optimise than to run.
target_compile_options(lazuli_tests PRIVATE -O0 -Wall -Wextra)
target_link_libraries(lazuli_tests PRIVATE lazuli_objects GTest::gtest_main)
gtest_discover_tests(lazuli_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 3600)

# Installs the package, and builds and runs a project of its own against that.
add_test(NAME Package.BuildsAndPassesTheContract COMMAND ${CMAKE_COMMAND}
  -DBUILD_DIR=${PROJECT_BINARY_DIR}
  -DGENERATOR=${CMAKE_GENERATOR}
  -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DLAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
  -DGTest_DIR=${GTest_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)

add_custom_target(tests DEPENDS lazuli lazuli_tests)
