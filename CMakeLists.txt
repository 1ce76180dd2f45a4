cmake_minimum_required(VERSION 3.25)
project(lazuli VERSION 0.2.0 LANGUAGES C CXX) # LLVM's package needs C.

option(LAZULI_WITH_LLVM "Generate CPU kernels with LLVM; the cpu device needs it" ON)
option(LAZULI_WITH_ONEDNN "Run matmuls, convolutions and their post-ops on oneDNN" ON)
option(LAZULI_WITH_OPENCL "Run on OpenCL devices, through the ICD loader" ON)
option(LAZULI_WITH_ONNX "Build lazuli::onnx, which reads ONNX models" ON)
option(LAZULI_WITH_MPI "Build lazuli::mpi, which works across processes" ON)
option(LAZULI_STATIC_LLVM "Link only the needed parts of LLVM, and hide them" OFF)
option(LAZULI_BUILD_PYTHON "Build the extensions of the Python package" OFF)
option(LAZULI_BUILD_TOOLS "Build the lazuli command" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(LAZULI_WARNINGS_AS_ERRORS "Fail the library's build on a warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(GNUInstallDirs)
include(cmake/libraries.cmake)
include(cmake/precompiled.cmake)
include(cmake/private_onednn.cmake)

find_package(OpenMP REQUIRED COMPONENTS CXX)
set(THREADS_PREFER_PTHREAD_FLAG ON) # As a later package does; else a second configure changes every flag.
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(libzip 1.10 REQUIRED CONFIG)
find_package(dlpack REQUIRED CONFIG)
find_package(hwy 1.2 REQUIRED CONFIG)
find_path(LAZULI_BOOST_INCLUDE_DIR boost/graph/adjacency_list.hpp REQUIRED)

# Code that shares no state, of which each of the shared libraries has a hidden copy.
add_library(lazuli_common STATIC
  frontend/lazy/checks.cpp frontend/io/file.cpp ir/dims.cpp ir/message.cpp ir/size_program.cpp
  runtime/draft.cpp)
lazuli_compile_as_library(lazuli_common)

# The library's objects. Tests of its inner parts link these; all else links the shared library.
add_library(lazuli_objects OBJECT
  ir/attributes.cpp
  ir/characters.cpp
  ir/control.cpp
  ir/convolution.cpp
  ir/dtype.cpp
  ir/erfinv.cpp
  ir/exchange.cpp
  ir/fused_product.cpp
  ir/graph.cpp
  ir/graphviz.cpp
  ir/instr_builder.cpp
  ir/library.cpp
  ir/loop_axes.cpp
  ir/numeric.cpp
  ir/op.cpp
  ir/op_table.cpp
  ir/parse.cpp
  ir/print.cpp
  ir/ranges.cpp
  ir/scanner.cpp
  ir/shape_rules.cpp
  ir/target.cpp
  ir/threefry.cpp
  ir/verify.cpp
  ir/verify_plan.cpp
  ir/work.cpp
  passes/bodies.cpp
  passes/builder.cpp
  passes/carry_layout.cpp
  passes/complex/functions.cpp
  passes/complex/split.cpp
  passes/convolution_phases.cpp
  passes/cse.cpp
  passes/dce.cpp
  passes/domain.cpp
  passes/expand_convolution.cpp
  passes/expand_segments.cpp
  passes/find_activations.cpp
  passes/fuse_loops.cpp
  passes/fuse_products.cpp
  passes/joint_kernels.cpp
  passes/kernel_body.cpp
  passes/kernel_set.cpp
  passes/legalize.cpp
  passes/lift_concats.cpp
  passes/merge_collectives.cpp
  passes/merge_kernels.cpp
  passes/narrow_factors.cpp
  passes/one_pass_variance.cpp
  passes/pipeline.cpp
  passes/plan/attention_writer.cpp
  passes/plan/bands.cpp
  passes/plan/border.cpp
  passes/plan/growth.cpp
  passes/plan/key_bounds.cpp
  passes/plan/loop_bands.cpp
  passes/plan/loop_writer.cpp
  passes/plan/lower.cpp
  passes/plan/lower_control.cpp
  passes/plan/make_plan.cpp
  passes/plan/plan_memory.cpp
  passes/plan/product_bands.cpp
  passes/plan/product_writer.cpp
  passes/plan/tile_nest.cpp
  passes/post_ops.cpp
  passes/prune_control.cpp
  passes/scalar/elements.cpp
  passes/scalar/scalar_builder.cpp
  passes/scalar/scalarize.cpp
  passes/scalar/tiny_matrices.cpp
  passes/schedule.cpp
  passes/score_regions.cpp
  passes/share_heads.cpp
  passes/simplify.cpp
  passes/small_powers.cpp
  passes/stream_attention.cpp
  passes/strided.cpp
  passes/turned_scores.cpp
  passes/turn_caches.cpp
  passes/twin_loops.cpp
  passes/unfuse.cpp
  passes/unroll_tiny.cpp
  passes/update_chains.cpp
  runtime/account.cpp
  runtime/attempt.cpp
  runtime/band.cpp
  runtime/block.cpp
  runtime/body_runner.cpp
  runtime/buffers.cpp
  runtime/cached.cpp
  runtime/clearable.cpp
  runtime/communicator.cpp
  runtime/control_kernel.cpp
  runtime/device_run.cpp
  runtime/cpu_quota.cpp
  runtime/disk_cache.cpp
  runtime/exchange_kernel.cpp
  runtime/index_proof.cpp
  runtime/executable.cpp
  runtime/float_mode.cpp
  runtime/parallel.cpp
  runtime/pool.cpp
  runtime/profile.cpp
  runtime/scope.cpp
  runtime/standing_team.cpp
  runtime/stepping_kernel.cpp
  runtime/storage.cpp
  runtime/team.cpp
  backends/cpu/attention_kernel.cpp
  backends/cpu/axis_kernel.cpp
  backends/cpu/backend.cpp
  backends/cpu/copy_tile.cpp
  backends/cpu/epilogue_kernel.cpp
  backends/cpu/grouped_kernel.cpp
  backends/cpu/loop_cost.cpp
  backends/cpu/loop_forms.cpp
  backends/cpu/loop_kernel.cpp
  backends/cpu/multiplier.cpp
  backends/cpu/packed_weights.cpp
  backends/cpu/panels.cpp
  backends/cpu/patches.cpp
  backends/cpu/product_form.cpp
  backends/cpu/product_kernel.cpp
  backends/cpu/product_route.cpp
  backends/cpu/quantized_form.cpp
  backends/cpu/quantized_kernel.cpp
  backends/cpu/quantized_rows.cpp
  backends/cpu/quantized_strips.cpp
  backends/cpu/reading.cpp
  backends/cpu/records.cpp
  backends/cpu/register_kernel.cpp
  backends/cpu/segments_kernel.cpp
  backends/cpu/staging.cpp
  backends/cpu/stepwise_kernel.cpp
  backends/cpu/sweep.cpp
  backends/cpu/sweep_geometry.cpp
  backends/cpu/tile_program.cpp
  backends/cpu/tile_sums.cpp
  backends/cpu/tiling.cpp
  backends/cpu/totals.cpp
  backends/cpu/windows.cpp
  backends/cpu/winograd_kernel.cpp
  backends/cpu/winograd_transforms.cpp
  backends/numerical/call.cpp
  backends/numerical/fft.cpp
  backends/numerical/fft_lanes.cpp
  backends/numerical/fft_tables.cpp
  backends/numerical/matrix_call.cpp
  backends/reference/complex.cpp
  backends/reference/control.cpp
  backends/reference/evaluate.cpp
  backends/reference/interpreter.cpp
  backends/reference/library.cpp
  backends/reference/scalar_ops.cpp
  backends/registry.cpp
  frontend/api/bridge.cpp
  frontend/api/device.cpp
  frontend/api/interop.cpp
  frontend/api/ndarray.cpp
  frontend/api/resource.cpp
  frontend/api/scope.cpp
  frontend/api/settings.cpp
  frontend/driver/assembler.cpp
  frontend/driver/compiler.cpp
  frontend/driver/family.cpp
  frontend/driver/outline.cpp
  frontend/driver/reuse.cpp
  frontend/driver/settings.cpp
  frontend/graph/bridge.cpp
  frontend/graph/graph.cpp
  frontend/graph/graph_files.cpp
  frontend/graph/graph_rules.cpp
  frontend/graph/lesson.cpp
  frontend/graph/resizer.cpp
  frontend/inspect/check.cpp
  frontend/inspect/draw.cpp
  frontend/inspect/dump.cpp
  frontend/inspect/explain.cpp
  frontend/inspect/machine.cpp
  frontend/inspect/profiler.cpp
  frontend/inspect/reasons.cpp
  frontend/inspect/report_html.cpp
  frontend/inspect/report_json.cpp
  frontend/inspect/report_text.cpp
  frontend/inspect/tune.cpp
  frontend/io/file_pair.cpp
  frontend/io/npy.cpp
  frontend/io/npz.cpp
  frontend/io/print.cpp
  frontend/io/safetensors.cpp
  frontend/io/save_text.cpp
  frontend/io/shards.cpp
  frontend/io/tensors.cpp
  frontend/lazy/capture.cpp
  frontend/lazy/chains.cpp
  frontend/lazy/collectives.cpp
  frontend/lazy/deferral.cpp
  frontend/lazy/evaluate.cpp
  frontend/lazy/host_array.cpp
  frontend/lazy/index_checks.cpp
  frontend/lazy/ledger.cpp
  frontend/lazy/node.cpp
  frontend/lazy/operation.cpp
  frontend/lazy/origins.cpp
  frontend/lazy/overrides.cpp
  frontend/lazy/plan_cache.cpp
  frontend/lazy/pressure.cpp
  frontend/lazy/ranges.cpp
  frontend/lazy/record.cpp
  frontend/lazy/small_constants.cpp
  frontend/lazy/weak.cpp
  frontend/ops/array_index.cpp
  frontend/ops/collectives.cpp
  frontend/ops/complex.cpp
  frontend/ops/contraction_order.cpp
  frontend/ops/convolution.cpp
  frontend/ops/creation.cpp
  frontend/ops/einsum.cpp
  frontend/ops/elementwise.cpp
  frontend/ops/factorizations.cpp
  frontend/ops/fft.cpp
  frontend/ops/gamma_derivatives.cpp
  frontend/ops/gather.cpp
  frontend/ops/indexing.cpp
  frontend/ops/layout.cpp
  frontend/ops/library.cpp
  frontend/ops/linalg.cpp
  frontend/ops/manipulation.cpp
  frontend/ops/nn.cpp
  frontend/ops/primitives.cpp
  frontend/ops/quantization.cpp
  frontend/ops/random.cpp
  frontend/ops/reductions.cpp
  frontend/ops/resize.cpp
  frontend/ops/sampled.cpp
  frontend/ops/sorting.cpp
  frontend/ops/sparse.cpp
  frontend/ops/special.cpp
  frontend/ops/statistics.cpp
  frontend/transforms/batching.cpp
  frontend/transforms/branch_updates.cpp
  frontend/transforms/closure.cpp
  frontend/transforms/compile.cpp
  frontend/transforms/contraction_derivatives.cpp
  frontend/transforms/control.cpp
  frontend/transforms/control_batching.cpp
  frontend/transforms/control_call.cpp
  frontend/transforms/control_derivatives.cpp
  frontend/transforms/cotangent.cpp
  frontend/transforms/derivatives.cpp
  frontend/transforms/differentiate.cpp
  frontend/transforms/library_derivatives.cpp
  frontend/transforms/markers.cpp
  frontend/transforms/product_derivatives.cpp
  frontend/transforms/record_control.cpp
  frontend/transforms/rules.cpp
  frontend/transforms/scatter_derivatives.cpp
  frontend/transforms/tape.cpp
  frontend/transforms/vmap.cpp)
lazuli_compile_as_library(lazuli_objects)
lazuli_precompile(lazuli_objects)
target_include_directories(lazuli_objects INTERFACE include .)
target_include_directories(lazuli_objects SYSTEM PRIVATE ${LAZULI_BOOST_INCLUDE_DIR})
target_compile_options(lazuli_objects PRIVATE
  -fno-semantic-interposition
  # GCC would clear small lists with `rep stos`, whose start costs a tenth of a tiny call.
  $<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=libcall>
  -ffp-contract=off) # The reference interpreter must round after every op.
# Their rounding is not promised, and with FMAs they are both faster and more accurate.
set_source_files_properties(backends/cpu/winograd_transforms.cpp backends/numerical/fft_lanes.cpp PROPERTIES
  COMPILE_OPTIONS -ffp-contract=fast SKIP_PRECOMPILE_HEADERS ON)
set(backend_switches
  LAZULI_WITH_LLVM=$<BOOL:${LAZULI_WITH_LLVM}>
  LAZULI_WITH_ONEDNN=$<BOOL:${LAZULI_WITH_ONEDNN}>
  LAZULI_WITH_OPENCL=$<BOOL:${LAZULI_WITH_OPENCL}>)
set_source_files_properties(backends/registry.cpp PROPERTIES COMPILE_DEFINITIONS "${backend_switches}")
set_source_files_properties(runtime/disk_cache.cpp PROPERTIES COMPILE_DEFINITIONS LAZULI_VERSION="${PROJECT_VERSION}")
target_link_libraries(lazuli_objects PRIVATE
  lazuli_common OpenMP::OpenMP_CXX Threads::Threads nlohmann_json::nlohmann_json dlpack::dlpack
  libzip::zip hwy::hwy hwy::hwy_contrib ${CMAKE_DL_LIBS})

add_subdirectory(backends/lapack)
set_source_files_properties(backends/numerical/matrix_call.cpp PROPERTIES
  COMPILE_DEFINITIONS LAZULI_LAPACK_MODULE="$<TARGET_FILE_NAME:lazuli_lapack>")
target_link_options(lazuli_objects INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath,${PROJECT_BINARY_DIR}>")

# Drawing runs Graphviz: the one found here while it exists, and else the one on PATH.
find_program(LAZULI_DOT_PROGRAM dot)
set_source_files_properties(frontend/inspect/draw.cpp PROPERTIES
  COMPILE_DEFINITIONS LAZULI_DOT_PROGRAM="${LAZULI_DOT_PROGRAM}")

if(LAZULI_WITH_LLVM)
  find_package(LLVM 19.1 REQUIRED CONFIG)
  find_package(sleef REQUIRED CONFIG)
  target_sources(lazuli_objects PRIVATE
    backends/llvm/accumulator.cpp
    backends/llvm/codegen.cpp
    backends/llvm/emit_block.cpp
    backends/llvm/emit_quantized_block.cpp
    backends/llvm/emit_routine.cpp
    backends/llvm/emit_stage.cpp
    backends/llvm/jit.cpp
    backends/llvm/math.cpp
    backends/llvm/sleef.cpp
    backends/llvm/stage_operands.cpp
    backends/llvm/symbols.cpp
    backends/llvm/vectors.cpp)
  target_include_directories(lazuli_objects SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  # By default the shared LLVM, so that a process with another user of it, such as PoCL, has one copy.
  set(llvm_libraries LLVM)
  if(LAZULI_STATIC_LLVM)
    llvm_map_components_to_libnames(llvm_libraries orcjit orcdebugging passes native)
    target_link_options(lazuli_objects INTERFACE LINKER:--as-needed LINKER:--gc-sections)
  endif()
  target_link_libraries(lazuli_objects PRIVATE ${llvm_libraries} sleef::sleef)
endif()

if(LAZULI_WITH_ONEDNN)
  find_package(dnnl 3 REQUIRED CONFIG)
  target_sources(lazuli_objects PRIVATE
    backends/onednn/any_team.cpp
    backends/onednn/backend.cpp
    backends/onednn/cached_primitive.cpp
    backends/onednn/canonical.cpp
    backends/onednn/convolution.cpp
    backends/onednn/kernel.cpp
    backends/onednn/matmul.cpp
    backends/onednn/padding.cpp
    backends/onednn/primitive.cpp
    backends/onednn/weight_gradient.cpp)
  lazuli_link_private_onednn(lazuli_objects)
endif()

if(LAZULI_WITH_OPENCL)
  find_package(OpenCL 1.2 REQUIRED)
  target_sources(lazuli_objects PRIVATE
    backends/opencl/api.cpp
    backends/opencl/attention_form.cpp
    backends/opencl/backend.cpp
    backends/opencl/context.cpp
    backends/opencl/gates.cpp
    backends/opencl/generate.cpp
    backends/opencl/kernel_text.cpp
    backends/opencl/kernels.cpp
    backends/opencl/loop_code.cpp
    backends/opencl/matmul_tiles.cpp
    backends/opencl/platform.cpp
    backends/opencl/program.cpp
    backends/opencl/queue.cpp
    backends/opencl/shaped_code.cpp
    backends/opencl/source.cpp
    backends/opencl/tile_product.cpp
    backends/opencl/tuning.cpp
    backends/opencl/vector_memory.cpp
    backends/opencl/vector_ops.cpp
    backends/opencl/write_attention.cpp
    backends/opencl/write_axis_ops.cpp
    backends/opencl/write_map.cpp
    backends/opencl/write_matmul.cpp
    backends/opencl/write_rows.cpp
    frontend/opencl/buffer.cpp
    frontend/opencl/kernel.cpp
    frontend/opencl/queue.cpp)
  target_link_libraries(lazuli_objects PRIVATE OpenCL::OpenCL)
endif()

lazuli_add_library(lazuli lazuli)
target_link_libraries(lazuli PRIVATE lazuli_objects)
add_dependencies(lazuli lazuli_lapack)
target_link_options(lazuli PRIVATE LINKER:-Bsymbolic-functions)
target_compile_features(lazuli PUBLIC cxx_std_20)
target_include_directories(lazuli PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
include(cmake/install.cmake)

if(LAZULI_WITH_ONNX)
  add_subdirectory(frontend/onnx)
endif()
if(LAZULI_WITH_MPI)
  add_subdirectory(frontend/mpi)
endif()

if(LAZULI_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(LAZULI_BUILD_TOOLS OR LAZULI_BUILD_TESTS)
  add_subdirectory(tools)
endif()
if(LAZULI_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(LAZULI_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(LAZULI_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
