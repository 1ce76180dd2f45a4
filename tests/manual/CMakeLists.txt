file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT samples.cpp model.onnx
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/samples.py ${CMAKE_CURRENT_BINARY_DIR} ${pages}
  DEPENDS samples.py ${pages})
add_executable(lazuli_samples samples.cpp)
target_compile_options(lazuli_samples PRIVATE -O0)
target_link_libraries(lazuli_samples PRIVATE lazuli::onnx lazuli::mpi)
add_dependencies(tests lazuli_samples)

add_test(NAME Manual.ItsSamplesRun COMMAND lazuli_samples)
add_test(NAME Manual.TheReferenceIsThatOfTheHeaders
  COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/reference.py --check)
set_tests_properties(Manual.ItsSamplesRun PROPERTIES ${properties})
