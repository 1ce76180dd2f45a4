# The benchmark's programs, planned for GPUs that need not be there.
add_library(lazuli_gpu_plans OBJECT plans.cpp programs.cpp
  ${PROJECT_SOURCE_DIR}/benchmarks/loops.cpp
  ${PROJECT_SOURCE_DIR}/benchmarks/programs.cpp
  ${PROJECT_SOURCE_DIR}/benchmarks/training.cpp
  ${PROJECT_SOURCE_DIR}/benchmarks/workloads.cpp
  ${PROJECT_SOURCE_DIR}/examples/minilm/model.cpp)
add_executable(lazuli_gpu_kernels write_kernels.cpp)
add_executable(lazuli_gpu_tests plans_test.cpp)
foreach(target IN ITEMS lazuli_gpu_plans lazuli_gpu_kernels lazuli_gpu_tests)
  lazuli_compile_as_test(${target})
  target_link_libraries(${target} PRIVATE lazuli_objects)
endforeach()
target_link_libraries(lazuli_gpu_kernels PRIVATE lazuli_gpu_plans)
target_link_libraries(lazuli_gpu_tests PRIVATE lazuli_gpu_plans GTest::gtest_main)
add_dependencies(tests lazuli_gpu_tests)
add_test(NAME OpenCl.RealGpus COMMAND lazuli_gpu_tests --gtest_brief=1)
set_tests_properties(OpenCl.RealGpus PROPERTIES ${properties})
