find_package(benchmark REQUIRED CONFIG)

add_library(lazuli_workloads OBJECT loops.cpp programs.cpp training.cpp workloads.cpp)
target_link_libraries(lazuli_workloads PUBLIC lazuli::lazuli)

add_executable(lazuli_bench bench.cpp)
target_link_libraries(lazuli_bench PRIVATE lazuli_workloads benchmark::benchmark)

if(LAZULI_WITH_ONNX)
  add_executable(lazuli_worker peers/worker.cpp science.cpp serving.cpp)
  target_link_libraries(lazuli_worker PRIVATE lazuli_workloads lazuli::onnx dlpack::dlpack Threads::Threads)
endif()

if(LAZULI_WITH_OPENCL)
  find_package(CLBlast CONFIG)
endif()
if(CLBlast_FOUND)
  add_executable(lazuli_opencl_bench opencl/compare.cpp)
  target_link_libraries(lazuli_opencl_bench PRIVATE lazuli_workloads clblast OpenCL::OpenCL)
endif()
