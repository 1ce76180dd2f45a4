// Rank 1 fails, while rank 0 waits for it in a collective.
#include <iostream>

#include "lazuli/creation.hpp"
#include "lazuli/mpi.hpp"

int main() {
  if (lazuli::mpi::rank() == 1) {
    std::cout << "last words";
    return 3;
  }
  lazuli::mpi::all_reduce(lazuli::ones({2}));
}
