add_executable(minilm main.cpp model.cpp)
target_link_libraries(minilm PRIVATE lazuli::lazuli)
