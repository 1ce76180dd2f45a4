// The settings of the process that a plan depends on.
#pragma once

#include <atomic>
#include <string_view>
#include <tuple>

#include "backends/cpu/preference.hpp"
#include "ir/message.hpp"
#include "ir/thresholds.hpp"
#include "passes/pipeline.hpp"

namespace lazuli::frontend {

// As the user has set them. Any thread may change one at any time.
struct Settings {
  static Settings& of_process();

  std::atomic<int> threads;
  std::atomic<cpu::Preference> products;
  std::atomic<bool> fusion{true};
  std::atomic<passes::PassSet> disabled_passes{0};
  // Only tests change these. Plans are cached by the address, so they must be static and constant.
  std::atomic<const ir::Thresholds*> thresholds{&ir::kDefaultThresholds};
};

// What those settings come to for one plan, read once.
struct PlanSettings {
  static PlanSettings current();

  int threads = 1;
  passes::PassSet disabled = 0;
  const ir::Thresholds* thresholds = &ir::kDefaultThresholds;
  cpu::Preference products = cpu::Preference::Cheaper;
};

// See ir/key.hpp.
inline auto key_fields(const PlanSettings& settings) {
  const auto& [threads, disabled, thresholds, products] = settings;
  return std::tie(threads, disabled, thresholds, products);
}

// Throws unless a plan can have this many threads. The error starts with `what`, and quotes
// `given`.
int checked_thread_count(std::string_view what, int count, std::string_view given);

// A pass's position in the pipeline. The error for an unknown name lists them, and then `others`.
std::size_t find_pass(const Site& site, std::string_view name, std::string_view others = "");

}  // namespace lazuli::frontend
