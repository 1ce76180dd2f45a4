# lazuli::mpi is a library of its own, so that the core does not link MPI.
find_package(MPI 3.0 REQUIRED COMPONENTS C)

lazuli_add_library(lazuli_mpi mpi ops.cpp world.cpp)
lazuli_compile_as_library(lazuli_mpi)
target_compile_definitions(lazuli_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
target_link_libraries(lazuli_mpi PUBLIC lazuli PRIVATE lazuli_common MPI::MPI_C ${CMAKE_DL_LIBS})
# A program that only loads a graph with collectives names no symbol here, yet needs the library.
# It comes before MPI on the link line, so that the program's MPI_Finalize is the one in world.cpp.
target_link_options(lazuli_mpi INTERFACE
  LINKER:--no-as-needed $<TARGET_LINKER_FILE:$<TARGET_NAME:lazuli_mpi>>)
