// Lets a signal handler end the loops and plans that a thread runs, as Ctrl-C does in Python.
#pragma once

#include <atomic>

#include "ir/fault.hpp"

namespace lazuli::runtime {

class Interruption {
 public:
  static void watch(const std::atomic<bool>* flag) { watched_ = flag; }
  static bool is_watched() { return watched_ != nullptr; }
  static const std::atomic<bool>& flag() { return is_watched() ? *watched_ : kNever; }

  static void throw_if_asked() {
    if (flag().load(std::memory_order_relaxed))
      throw detail::FaultError(Fault::Interrupt, "the work was interrupted");
  }

 private:
  static inline const std::atomic<bool> kNever{false};
  static inline constinit thread_local const std::atomic<bool>* watched_ = nullptr;
};

}  // namespace lazuli::runtime
