// Gives libFuzzer the coverage of code that GCC has instrumented.
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the compiler and the linker choose these names.
extern "C" {

[[gnu::section("__libfuzzer_extra_counters")]] std::uint8_t lazuli_counters[1 << 17];

[[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  const auto place = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) -
                     reinterpret_cast<std::uintptr_t>(lazuli_counters);
  ++lazuli_counters[place * 0x9E3779B97F4A7C15U >> 47];
}

// libFuzzer follows comparisons of integers only.
void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}
}
// NOLINTEND(readability-identifier-naming)
