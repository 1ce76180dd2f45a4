foreach(example IN ITEMS demo layer)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lazuli::lazuli)
endforeach()

add_subdirectory(minilm)
