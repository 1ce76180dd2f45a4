add_executable(lazuli_numpy_cases main.cpp ops.cpp science_ops.cpp)
target_include_directories(lazuli_numpy_cases PRIVATE ${PROJECT_SOURCE_DIR})
lazuli_compile_as_test(lazuli_numpy_cases)
target_link_libraries(lazuli_numpy_cases PRIVATE lazuli::lazuli nlohmann_json::nlohmann_json)
add_dependencies(tests lazuli_numpy_cases)

foreach(device IN ITEMS cpu reference)
  add_test(NAME NumPy.GivesTheSame/${device} COMMAND ${CMAKE_COMMAND} -E env LAZULI_DEVICE=${device}
    ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/against_numpy.py $<TARGET_FILE:lazuli_numpy_cases>)
  set_tests_properties(NumPy.GivesTheSame/${device} PROPERTIES ${properties})
endforeach()

add_executable(lazuli_copy_npz copy_npz.cpp)
lazuli_compile_as_test(lazuli_copy_npz)
target_link_libraries(lazuli_copy_npz PRIVATE lazuli::lazuli)
add_dependencies(tests lazuli_copy_npz)
add_test(NAME NumPy.SharesNpzFiles
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/npz_files.py $<TARGET_FILE:lazuli_copy_npz>)
set_tests_properties(NumPy.SharesNpzFiles PROPERTIES ${properties})
