# lazuli::mpi is a library of its own, so that the core does not link MPI.
find_package(MPI 3.0 REQUIRED COMPONENTS C)

lazuli_add_library(lazuli_mpi mpi ops.cpp world.cpp)
lazuli_compile_as_library(lazuli_mpi)
target_compile_definitions(lazuli_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
target_link_libraries(lazuli_mpi PUBLIC lazuli PRIVATE lazuli_common MPI::MPI_C)
# A program that only loads a graph with collectives names no symbol here, yet needs the library.
target_link_options(lazuli_mpi INTERFACE LINKER:--no-as-needed)
