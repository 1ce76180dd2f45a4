// What the tests that run on every rank share.
#pragma once

#include <gtest/gtest.h>

#include <lazuli/lazuli.hpp>
#include <lazuli/mpi.hpp>

namespace lazuli {

using Arrays = std::vector<NDArray>;
using Doubles = std::vector<double>;
using mpi::Reduction;

inline Doubles values(const NDArray& x) { return x.to_vector<double>(); }
inline double own() { return mpi::rank() + 1; }
inline double total() { return mpi::size() * (mpi::size() + 1) / 2.0; }

inline std::string failure(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

}  // namespace lazuli
