cmake_minimum_required(VERSION 3.25)
project(lazuli_user CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(lazuli REQUIRED)
find_package(GTest REQUIRED CONFIG)

add_executable(contract core.cpp defaults.cpp grad.cpp inspect.cpp loops.cpp science.cpp sizes.cpp ${OPTIONAL_SOURCES})
target_link_libraries(contract PRIVATE lazuli::lazuli GTest::gtest_main)

if(WITH_MPI)
  target_sources(contract PRIVATE mpi.cpp)
  target_link_libraries(contract PRIVATE lazuli::mpi)
endif()
if(RELU_MODEL)
  target_sources(contract PRIVATE onnx.cpp)
  target_compile_definitions(contract PRIVATE RELU_MODEL="${RELU_MODEL}")
  target_link_libraries(contract PRIVATE lazuli::onnx)
endif()
