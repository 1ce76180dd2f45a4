// A program that starts and ends MPI itself. Rank 0 never calls lazuli::mpi.
#include <mpi.h>

#include <string_view>

#include "lazuli/creation.hpp"
#include "lazuli/error.hpp"
#include "lazuli/mpi.hpp"

namespace {

bool hears_of_the_end() {
  try {
    lazuli::mpi::all_reduce(lazuli::ones({2}));
  } catch (const lazuli::Error& error) {
    return std::string_view(error.what()).find("the end of its program") != std::string_view::npos;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const bool passes = rank == 0 || (argc > 1 ? hears_of_the_end() : lazuli::mpi::rank() == rank);
  return MPI_Finalize() == MPI_SUCCESS && passes ? 0 : 1;
}
