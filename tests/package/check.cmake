# Run by ctest: installs lazuli, then configures, builds and runs the project in this folder.
function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(work ${BUILD_DIR}/tests/package)
file(REMOVE_RECURSE ${work})
unset(ENV{LDFLAGS}) # The package must bring all that a program needs to link.
run(${CMAKE_COMMAND} --install ${BUILD_DIR} --prefix ${work}/prefix)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${work}/build -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${work}/prefix -DGTest_DIR=${GTest_DIR} -DOPTIONAL_SOURCES=${OPTIONAL_SOURCES}
  -DWITH_MPI=${WITH_MPI} -DRELU_MODEL=${RELU_MODEL}
  -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_COMPILER_LAUNCHER=${LAUNCHER})
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/contract)
run(${work}/prefix/bin/lazuli devices)
