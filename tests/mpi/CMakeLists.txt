find_package(MPI 3.0 REQUIRED COMPONENTS C)
# Shared memory and the loopback interface are enough for ranks on one machine.
set(launch ${CMAKE_COMMAND} -E env UCX_TLS=self,sm FI_PROVIDER=shm
  ${MPIEXEC_EXECUTABLE} -launcher fork -hosts 127.0.0.1 -n)

# collectives_test.cpp comes last, since rank 0 ends in its last test.
add_executable(lazuli_mpi_tests failed_steps_test.cpp keys_test.cpp collectives_test.cpp)
lazuli_compile_as_test(lazuli_mpi_tests)
target_link_libraries(lazuli_mpi_tests PRIVATE lazuli::mpi GTest::gtest_main)
add_dependencies(tests lazuli_mpi_tests)

add_test(NAME Mpi.OneRank COMMAND lazuli_mpi_tests --gtest_filter=Collectives.*)
add_test(NAME Mpi.ThreeRanks COMMAND ${launch} 3 $<TARGET_FILE:lazuli_mpi_tests>)
set_tests_properties(Mpi.OneRank Mpi.ThreeRanks PROPERTIES ${properties} TIMEOUT 300)
if(LAZULI_WITH_OPENCL)
  add_test(NAME Mpi.TwoRanksOnOpenCl COMMAND ${CMAKE_COMMAND} -E env LAZULI_DEVICE=opencl
    ${launch} 2 $<TARGET_FILE:lazuli_mpi_tests> --gtest_filter=*SmallArrays*:*KeepTheirOrder*:Keys.*)
  set_tests_properties(Mpi.TwoRanksOnOpenCl PROPERTIES ${properties} TIMEOUT 300)
endif()

# With that flag, the launcher does not end the other ranks by itself.
add_executable(lazuli_failing_rank failing_rank.cpp)
target_link_libraries(lazuli_failing_rank PRIVATE lazuli::mpi)
add_dependencies(tests lazuli_failing_rank)
add_test(NAME Mpi.ARankThatFailsEndsTheJob
  COMMAND sh -c "\"$@\"; echo status $?" sh ${launch} 2 -disable-auto-cleanup $<TARGET_FILE:lazuli_failing_rank>)
set_tests_properties(Mpi.ARankThatFailsEndsTheJob PROPERTIES
  ${properties} TIMEOUT 300 PASS_REGULAR_EXPRESSION "last words.*status [1-9]")

# MPI is listed first, as a user may list it.
add_executable(lazuli_own_init own_init.cpp)
target_compile_definitions(lazuli_own_init PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
target_link_libraries(lazuli_own_init PRIVATE MPI::MPI_C lazuli::mpi)
add_dependencies(tests lazuli_own_init)
add_test(NAME Mpi.ARankThatEndsBeforeItsFirstCollectiveDoesNotHangTheOthers
  COMMAND ${launch} 2 $<TARGET_FILE:lazuli_own_init> reduce)
add_test(NAME Mpi.AProgramThatStartsMpiNeedsNoCollective COMMAND ${launch} 2 $<TARGET_FILE:lazuli_own_init>)
set_tests_properties(Mpi.ARankThatEndsBeforeItsFirstCollectiveDoesNotHangTheOthers
  Mpi.AProgramThatStartsMpiNeedsNoCollective PROPERTIES ${properties} TIMEOUT 300)

if(TARGET digits)
  list(JOIN launch " " launch)
  set(data ${PROJECT_BINARY_DIR}/examples/digits/data)
  target_sources(lazuli_tests PRIVATE digits_test.cpp)
  set_source_files_properties(digits_test.cpp TARGET_DIRECTORY lazuli_tests PROPERTIES COMPILE_DEFINITIONS
    "LAZULI_DIGITS=\"'$<TARGET_FILE:digits>' '${data}'\";LAZULI_TWO_RANKS=\"${launch} 2\"")
  add_dependencies(tests digits digits_data)
endif()
