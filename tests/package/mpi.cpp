// lazuli::mpi, as one rank.
#include <gtest/gtest.h>

#include <lazuli/lazuli.hpp>
#include <lazuli/mpi.hpp>

TEST(Mpi, WithoutMpiexecThereIsOneRank) {
  EXPECT_EQ(lazuli::mpi::size(), 1);
  EXPECT_EQ(lazuli::mpi::all_reduce(lazuli::array(3)).item<int>(), 3);
}
