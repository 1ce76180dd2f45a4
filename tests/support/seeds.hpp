// The seeds of a random test. LAZULI_TEST_GRAPHS sets how many it runs, and LAZULI_TEST_SEED the
// first.
#pragma once

#include <cstdlib>

#include "tests/support/testing.hpp"

namespace lazuli::testing {

inline std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

inline void for_each_seed(std::uint64_t first, std::uint64_t count,
                          const std::function<void(std::uint64_t)>& test) {
  // The two OpenCL devices share most kernels, so they get different programs.
  const std::string_view name = ::testing::UnitTest::GetInstance()->current_test_info()->name();
  first = from_environment("LAZULI_TEST_SEED", first + (name.ends_with("_gpu") ? 500'000 : 0));
  count = from_environment("LAZULI_TEST_GRAPHS", count);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(test(seed));
  }
}

}  // namespace lazuli::testing
