// Runs work in a child process that stops before each system call, where a test can look at the
// files, make the call fail, or kill the process.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

namespace lazuli::testing {

struct SystemCall {
  int position;  // Counted from 0.
  long number;   // Such as SYS_rename.
  std::array<std::uint64_t, 4> arguments;
};

// What to do with a call, besides an errno for it to fail with.
inline constexpr int kProceed = 0;
inline constexpr int kKill = -1;

// The status of a child that threw a lazuli::Error.
inline constexpr int kThrew = 100;

// Returns what `work` returns, or kThrew, or kKill.
int run_traced(const std::function<int()>& work,
               const std::function<int(const SystemCall&)>& decide);

}  // namespace lazuli::testing
