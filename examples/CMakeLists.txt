add_executable(demo demo.cpp)
target_link_libraries(demo PRIVATE lazuli::lazuli)

add_subdirectory(minilm)
