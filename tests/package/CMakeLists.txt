cmake_minimum_required(VERSION 3.25)
project(lazuli_user CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(lazuli REQUIRED)
find_package(GTest REQUIRED CONFIG)

add_executable(contract core.cpp inspect.cpp ${OPTIONAL_SOURCES})
target_link_libraries(contract PRIVATE lazuli::lazuli GTest::gtest_main)
