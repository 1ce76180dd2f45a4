foreach(example IN ITEMS demo layer)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lazuli::lazuli)
endforeach()

add_subdirectory(minilm)
if(LAZULI_WITH_MPI)
  add_subdirectory(digits)
endif()
