# The module that backends/lapack/job.hpp describes. It lies beside the library.
find_library(LAZULI_OPENBLAS_LIBRARY libopenblas.a REQUIRED)
find_library(LAZULI_FORTRAN_LIBRARY NAMES gfortran libgfortran.so.5 REQUIRED)
find_path(LAZULI_OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas REQUIRED)

add_library(lazuli_lapack MODULE drivers.cpp threads.cpp)
lazuli_compile_as_library(lazuli_lapack)
target_include_directories(lazuli_lapack SYSTEM PRIVATE ${LAZULI_OPENBLAS_INCLUDE_DIR})
target_link_libraries(lazuli_lapack PRIVATE
  ${LAZULI_OPENBLAS_LIBRARY} ${LAZULI_FORTRAN_LIBRARY} OpenMP::OpenMP_CXX Threads::Threads)
target_link_options(lazuli_lapack PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(lazuli_lapack PROPERTIES
  OUTPUT_NAME lazuli_lapack-${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH "$ORIGIN"
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lazuli_lapack LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
