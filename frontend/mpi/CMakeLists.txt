# lazuli::mpi is a library of its own, so that the core does not link MPI.
find_package(MPI 3.0 REQUIRED COMPONENTS C)

add_library(lazuli_mpi SHARED ops.cpp world.cpp)
add_library(lazuli::mpi ALIAS lazuli_mpi)
target_include_directories(lazuli_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(lazuli_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
target_compile_options(lazuli_mpi PRIVATE -Wall -Wextra -Wshadow)
target_link_libraries(lazuli_mpi PUBLIC lazuli PRIVATE MPI::MPI_C)
target_link_options(lazuli_mpi PRIVATE LINKER:--no-undefined)
# A program that only loads a graph with collectives names no symbol here, yet needs the library.
target_link_options(lazuli_mpi INTERFACE LINKER:--no-as-needed)
set_target_properties(lazuli_mpi PROPERTIES
  EXPORT_NAME mpi
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  VISIBILITY_INLINES_HIDDEN ON
  COMPILE_WARNING_AS_ERROR ${LAZULI_WARNINGS_AS_ERRORS}
  INSTALL_RPATH "$ORIGIN"
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lazuli_mpi EXPORT lazuli)
