add_executable(lazuli_fault_tests
  allocation_test.cpp failing_allocator.cpp saving_test.cpp traced.cpp writing_test.cpp)
lazuli_compile_as_test(lazuli_fault_tests)
target_link_libraries(lazuli_fault_tests PRIVATE lazuli_objects lazuli_test_support GTest::gtest_main)
# It exports nothing, so that no other library calls its copy of a template that allocates.
file(GENERATE OUTPUT exports.map CONTENT "{ local: *; };")
target_link_options(lazuli_fault_tests PRIVATE
  LINKER:--wrap=_Znwm,--wrap=malloc,--wrap=mmap,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
add_dependencies(tests lazuli_fault_tests)
gtest_discover_tests(lazuli_fault_tests TEST_PREFIX Faults. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES ${properties})

if(LAZULI_WITH_ONNX)
  add_test(NAME Limits.AreRefusedUnderAMemoryCap
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/limits.py $<TARGET_FILE:lazuli_cli>)
endif()
