#include "runtime/float_mode.hpp"

#include <fpu_control.h>
#include <xmmintrin.h>

#include <optional>
#include <utility>

namespace lazuli::runtime {
namespace {

constexpr std::uint32_t kStatusFlags = 0x3F;

constinit thread_local TeamFloatMode* innermost = nullptr;
constinit thread_local std::optional<FloatMode> workers_own;

}  // namespace

FloatMode FloatMode::current() {
  fpu_control_t word = 0;
  _FPU_GETCW(word);
  return {_mm_getcsr() & ~kStatusFlags, static_cast<std::uint16_t>(word)};
}

void FloatMode::set() const {
  _mm_setcsr((_mm_getcsr() & kStatusFlags) | sse);
  const fpu_control_t word = x87;
  asm volatile("fnclex");  // A fault that was masked here would trap once it is unmasked.
  _FPU_SETCW(word);
}

TeamFloatMode::TeamFloatMode() : outer_(std::exchange(innermost, this)) {}

TeamFloatMode::~TeamFloatMode() {
  innermost = outer_;
  if (!has_changed_workers_) return;
#pragma omp parallel num_threads(threads_)
  if (const std::optional<FloatMode> mode = std::exchange(workers_own, std::nullopt)) mode->set();
}

void TeamFloatMode::extend_to(int threads) {
  if (innermost == nullptr || threads <= innermost->threads_) return;
  bool changed = false;
#pragma omp parallel num_threads(threads) reduction(|| : changed)
  if (const FloatMode mode = FloatMode::current(); mode != FloatMode{}) {
    workers_own = mode;
    FloatMode{}.set();
    changed = true;
  }
  innermost->threads_ = threads;
  innermost->has_changed_workers_ = innermost->has_changed_workers_ || changed;
}

}  // namespace lazuli::runtime
