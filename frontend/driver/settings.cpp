#include "frontend/driver/settings.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "backends/registry.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::frontend {
namespace {

int initial_thread_count() {
  const char* variable = std::getenv("LAZULI_THREADS");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) return runtime::default_thread_count();
  int count = 0;
  const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
  return checked_thread_count("LAZULI_THREADS", end == text.end() ? count : 0, text);
}

cpu::Preference initial_preference() {
  constexpr const char* kVariable = "LAZULI_PRODUCT_BACKEND";
  const char* name = std::getenv(kVariable);
  return backends::preference_named(kVariable, name != nullptr && *name != '\0' ? name : "auto");
}

}  // namespace

Settings& Settings::of_process() {
  static Settings settings{initial_thread_count(), initial_preference()};
  return settings;
}

PlanSettings PlanSettings::current() {
  const Settings& set = Settings::of_process();
  PlanSettings result{runtime::granted_threads(set.threads), set.disabled_passes, set.thresholds,
                      set.products};
  if (set.fusion) return result;
  for (std::size_t i = 0; i < passes::pipeline().size(); ++i) {
    if (passes::pipeline()[i].role == passes::Pass::Role::Fuses)
      result.disabled |= passes::PassSet{1} << i;
  }
  return result;
}

int checked_thread_count(std::string_view what, int count, std::string_view given) {
  if (count < 1 || count > runtime::kMaxThreads) {
    Site{what}.fail('"', given, "\" is not a whole number from 1 to ", runtime::kMaxThreads);
  }
  return count;
}

std::size_t find_pass(const Site& site, std::string_view name, std::string_view others) {
  const std::span<const passes::Pass> pipeline = passes::pipeline();
  const auto found = std::ranges::find(pipeline, name, &passes::Pass::name);
  if (found != pipeline.end()) return found - pipeline.begin();
  site.fail("there is no pass \"", name, "\"; the passes are ",
            join(pipeline, ", ", &passes::Pass::name), others);
}

}  // namespace lazuli::frontend
