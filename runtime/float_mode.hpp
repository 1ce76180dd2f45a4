// A thread's floating-point mode says how to round, whether to flush subnormals, and which faults
// trap. Any library may change it, and a new thread inherits it. lazuli always works in IEEE 754's
// default mode, and leaves each thread as it found it.
#pragma once

#include <cstdint>

namespace lazuli::runtime {

struct FloatMode {
  std::uint32_t sse = 0x1F80;  // The control bits of MXCSR.
  std::uint16_t x87 = 0x037F;  // The C library reads its rounding from here.

  static FloatMode current();
  void set() const;
  friend bool operator==(const FloatMode&, const FloatMode&) = default;
};

// While it lives, this thread has the default mode.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (before_ != FloatMode{}) FloatMode{}.set();
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (before_ != FloatMode{}) before_.set();
  }

 private:
  FloatMode before_ = FloatMode::current();
};

// The same for the run of a plan. A library opens parallel regions of its own, into which no guard
// can be put, so this thread's OpenMP workers get the default mode beforehand, and keep it until
// the run ends.
class TeamFloatMode {
 public:
  TeamFloatMode();
  TeamFloatMode(const TeamFloatMode&) = delete;
  TeamFloatMode& operator=(const TeamFloatMode&) = delete;
  ~TeamFloatMode();

  // Call it before a library uses this many threads. Only the first call of a run costs a region.
  static void extend_to(int threads);

 private:
  DefaultFloatMode own_;
  TeamFloatMode* outer_;
  int threads_ = 1;
  bool has_changed_workers_ = false;
};

}  // namespace lazuli::runtime
