find_package(GTest REQUIRED CONFIG)
find_package(Python3 REQUIRED)
include(GoogleTest)

# Tests take far longer to optimise than to run. Those of errors drop the results of their calls.
function(lazuli_compile_as_test target)
  target_compile_options(${target} PRIVATE -O0 -Wall -Wextra -Wno-unused-result)
endfunction()
set(test_headers <gtest/gtest.h> <lazuli/lazuli.hpp>)

add_library(lazuli_test_support OBJECT support/devices.cpp support/testing.cpp)
lazuli_compile_as_test(lazuli_test_support)
target_link_libraries(lazuli_test_support PRIVATE lazuli_objects GTest::gtest)

# These run on whichever devices the build has.
add_executable(lazuli_tests
  backends/convolution_test.cpp
  backends/elementwise_test.cpp
  backends/gelu_test.cpp
  backends/loops_test.cpp
  backends/sorts_test.cpp
  cases_test.cpp
  examples/chat_test.cpp
  examples/minilm_test.cpp
  frontend/compile_test.cpp
  frontend/computed_index_test.cpp
  frontend/errors_test.cpp
  frontend/float_mode_test.cpp
  frontend/graph_test.cpp
  frontend/growing_test.cpp
  frontend/index_checks_test.cpp
  frontend/layout_ops_test.cpp
  frontend/lazy_loops_test.cpp
  frontend/many_sizes_test.cpp
  frontend/model_ops_test.cpp
  frontend/ops_test.cpp
  frontend/powers_test.cpp
  frontend/quantization_test.cpp
  frontend/random_test.cpp
  frontend/weak_floats_test.cpp
  ir/frozen_test.cpp
  random_graph_test.cpp
  random_sizes_test.cpp
  runtime/disk_cache_test.cpp
  science/complex_test.cpp
  science/fft_test.cpp
  science/linalg_test.cpp
  science/sparse_test.cpp
  science/statistics_test.cpp
  support/coverage.cpp
  support/program_control.cpp
  support/program_generator.cpp
  support/program_patterns.cpp
  support/program_science.cpp
  support/random_program.cpp
  transforms/checks.cpp
  transforms/control_rules_test.cpp
  transforms/control_test.cpp
  transforms/edge_values_test.cpp
  transforms/gamma_test.cpp
  transforms/graph_test.cpp
  transforms/random_test.cpp
  transforms/rules_test.cpp
  transforms/smooth_program.cpp
  transforms/transforms_test.cpp
  transforms/update_chains_test.cpp
  ${PROJECT_SOURCE_DIR}/examples/chat/model.cpp
  ${PROJECT_SOURCE_DIR}/examples/minilm/model.cpp)
lazuli_compile_as_test(lazuli_tests)
lazuli_precompile(lazuli_tests ${test_headers})
target_link_libraries(lazuli_tests PRIVATE
  lazuli_objects lazuli_test_support GTest::gtest_main nlohmann_json::nlohmann_json dlpack::dlpack
  OpenMP::OpenMP_CXX)
set_source_files_properties(support/devices.cpp PROPERTIES COMPILE_DEFINITIONS "${backend_switches}")
set_source_files_properties(tools/cli_test.cpp tools/opencl_cli_test.cpp PROPERTIES
  COMPILE_DEFINITIONS LAZULI_COMMAND="$<TARGET_FILE:lazuli_cli>")
add_custom_target(tests DEPENDS lazuli_cli lazuli_tests)
# Tests run side by side, so idle threads must not spin.
set(properties TIMEOUT 3600 ENVIRONMENT OMP_WAIT_POLICY=passive)
gtest_discover_tests(lazuli_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  TEST_FILTER "-*/opencl*:OpenCl*" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES ${properties})

add_test(NAME Source.KeepsItsStructure COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/structure.py)

if(LAZULI_WITH_OPENCL)
  target_sources(lazuli_tests PRIVATE backends/opencl_products_test.cpp backends/opencl_test.cpp
    backends/opencl_waits_test.cpp frontend/opencl_queue_test.cpp)
  # A process's first OpenCL build takes seconds, so these tests share a few processes.
  function(add_opencl_tests name filter)
    add_test(NAME OpenCl.${name} COMMAND ${ARGN} $<TARGET_FILE:lazuli_tests> --gtest_brief=1 --gtest_filter=${filter}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(OpenCl.${name} PROPERTIES ${properties} COST 60)
  endfunction()
  # The filter for a list of suites, on the devices that `device` matches.
  function(opencl_filter variable device)
    list(TRANSFORM ARGN APPEND ".*/${device}*")
    list(JOIN ARGN ":" filter)
    set(${variable} ${filter} PARENT_SCOPE)
  endfunction()
  # docs/testing.md says which suites run with a CPU's kernels, and which with a GPU's.
  opencl_filter(generators opencl Convolutions Elementwise Gelu GeneratedMatmul Loops Tilings)
  opencl_filter(broad opencl_gpu EveryType RandomGraphs)
  opencl_filter(transforms opencl_gpu ControlRules EdgeValues GammaDerivatives Gradients GraphRules RandomGradients Transforms)
  add_opencl_tests(Backend "OpenCl*")
  add_opencl_tests(Generators ${generators})
  add_opencl_tests(TypesAndRandomGraphs ${broad})
  add_opencl_tests(Frontend "*/opencl_gpu*-OpenCl*:${generators}:${broad}:${transforms}")
  add_opencl_tests(Transforms ${transforms})
  add_opencl_tests(AllAsCpu "*/opencl*-*/opencl_gpu*:OpenCl*:${generators}")
  set_tests_properties(OpenCl.Transforms OpenCl.AllAsCpu PROPERTIES LABELS release)

  # Oclgrind exits with 0 whatever it finds, so its reports are what fails the test.
  find_program(LAZULI_OCLGRIND_PROGRAM oclgrind)
  if(LAZULI_OCLGRIND_PROGRAM)
    add_opencl_tests(Oclgrind "OpenClKernels.*" ${LAZULI_OCLGRIND_PROGRAM} --data-races --uniform-writes --check-api)
    set_tests_properties(OpenCl.Oclgrind PROPERTIES FAIL_REGULAR_EXPRESSION "Kernel:|Oclgrind|OCLGRIND")
  endif()
endif()

if(LAZULI_WITH_LLVM AND LAZULI_WITH_ONEDNN)
  target_sources(lazuli_tests PRIVATE
    backends/attention_test.cpp
    backends/loop_plans_test.cpp
    backends/sweep_test.cpp
    backends/llvm_math_test.cpp
    backends/loop_forms_test.cpp
    backends/onednn_test.cpp
    backends/product_test.cpp
    backends/quantized_test.cpp
    backends/stepwise_test.cpp
    frontend/einsum_order_test.cpp
    frontend/explain_test.cpp
    frontend/interop_test.cpp
    frontend/io_test.cpp
    frontend/tensor_files_test.cpp
    frontend/types_test.cpp
    ir/key_test.cpp
    ir/size_test.cpp
    ir/text_test.cpp
    ir/verify_plan_test.cpp
    ir/verify_test.cpp
    passes/bands_test.cpp
    passes/fusion_test.cpp
    passes/loop_bands_test.cpp
    passes/memory_test.cpp
    passes/near_miss_test.cpp
    passes/rewrite_test.cpp
    runtime/growth_test.cpp
    runtime/runtime_test.cpp
    runtime/scope_test.cpp
    runtime/soak_test.cpp
    science/plans_test.cpp
    tools/cli_test.cpp
    $<$<BOOL:${LAZULI_WITH_OPENCL}>:tools/opencl_cli_test.cpp>)
  # Each instruction set has its own way to multiply bytes.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    foreach(isa IN ITEMS avx2 avx2_vnni)
      add_test(NAME QuantizedProducts.With/${isa} COMMAND ${CMAKE_COMMAND} -E env LAZULI_MAX_CPU_ISA=${isa}
        $<TARGET_FILE:lazuli_tests> --gtest_brief=1 --gtest_filter=QuantizedProducts.*)
      set_tests_properties(QuantizedProducts.With/${isa} PROPERTIES ${properties})
    endforeach()
  endif()
  # Its long form runs on every float.
  set_source_files_properties(backends/llvm_math_test.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

  if(LAZULI_BUILD_BENCHMARKS)
    add_executable(lazuli_cost_check cost_check.cpp ../benchmarks/loops.cpp ../benchmarks/programs.cpp
                   ../benchmarks/workloads.cpp)
    lazuli_compile_as_test(lazuli_cost_check)
    target_link_libraries(lazuli_cost_check PRIVATE lazuli_objects)
  endif()

  if(LAZULI_BUILD_EXAMPLES)
    add_dependencies(tests fluid)
    add_test(NAME Fluid.FindsItsViscosity COMMAND fluid ${CMAKE_CURRENT_BINARY_DIR}/fluid.ppm 64 400)
    set_tests_properties(Fluid.FindsItsViscosity PROPERTIES ${properties} PASS_REGULAR_EXPRESSION "is about 0.0003\n$")
  endif()

  add_subdirectory(faults)
  if(LAZULI_WITH_OPENCL)
    add_subdirectory(gpus)
  endif()
  add_subdirectory(numpy)
  if(LAZULI_WITH_ONNX)
    add_subdirectory(onnx)
    add_subdirectory(fuzz)
  endif()
  if(LAZULI_WITH_ONNX AND LAZULI_WITH_MPI AND LAZULI_WITH_OPENCL)
    add_subdirectory(manual)
  endif()
  if(LAZULI_WITH_MPI)
    add_subdirectory(mpi)
  endif()

  # Installs the package, and builds and runs a project of its own against that.
  add_test(NAME Package.BuildsAndPassesTheContract COMMAND ${CMAKE_COMMAND}
    -DBUILD_DIR=${PROJECT_BINARY_DIR}
    -DGENERATOR=${CMAKE_GENERATOR}
    -DCOMPILER=${CMAKE_CXX_COMPILER}
    -DLAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
    -DGTest_DIR=${GTest_DIR}
    -DWITH_MPI=${LAZULI_WITH_MPI}
    -DRELU_MODEL=${relu_model}
    -DOPTIONAL_SOURCES=$<$<BOOL:${LAZULI_WITH_OPENCL}>:opencl.cpp>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)

  set(outside ${CMAKE_CURRENT_SOURCE_DIR}/package/outside.sh)
  foreach(compiler IN ITEMS g++ clang++)
    if(EXISTS /usr/bin/${compiler})
      add_test(NAME Package.ServesTheSystemCompiler/${compiler}
        COMMAND ${outside} installed ${PROJECT_BINARY_DIR} /usr/bin/${compiler})
    endif()
  endforeach()
  add_test(NAME Package.CanBeFetched COMMAND ${outside} fetched-in-part)
  add_test(NAME Package.RunsWhenFetched COMMAND ${outside} fetched)
  set_tests_properties(Package.RunsWhenFetched PROPERTIES TIMEOUT 3600 COST 100 LABELS release)
  if(LAZULI_WITH_ONEDNN)
    add_library(other_onednn SHARED package/other_onednn.cpp)
    set_target_properties(other_onednn PROPERTIES OUTPUT_NAME dnnl SOVERSION 3 LIBRARY_OUTPUT_DIRECTORY other_onednn)
    add_dependencies(tests other_onednn)
    add_test(NAME Package.RunsBesideAnotherOneDnn COMMAND ${CMAKE_COMMAND} -E env LD_PRELOAD=$<TARGET_FILE:other_onednn>
      $<TARGET_FILE:lazuli_cli> explain --product-backend onednn ${PROJECT_SOURCE_DIR}/examples/layer.lz)
    set_tests_properties(Package.RunsBesideAnotherOneDnn PROPERTIES PASS_REGULAR_EXPRESSION "onednn")
  endif()
  add_test(NAME Package.ExportsOnlyItsApi
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/package/exports.py $<TARGET_FILE:lazuli>
      $<$<TARGET_EXISTS:lazuli_onnx>:$<TARGET_FILE:lazuli_onnx>> $<$<TARGET_EXISTS:lazuli_mpi>:$<TARGET_FILE:lazuli_mpi>>
    COMMAND_EXPAND_LISTS)
endif()

