find_package(benchmark REQUIRED CONFIG)

add_library(lazuli_workloads OBJECT workloads.cpp)
target_link_libraries(lazuli_workloads PUBLIC lazuli::lazuli)

add_executable(lazuli_bench bench.cpp)
target_link_libraries(lazuli_bench PRIVATE lazuli_workloads benchmark::benchmark)

add_executable(lazuli_worker peers/worker.cpp)
target_link_libraries(lazuli_worker PRIVATE lazuli_workloads)
