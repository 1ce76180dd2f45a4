#include "frontend/lazy/plan_cache.hpp"

#include "frontend/driver/reuse.hpp"
#include "runtime/counters.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Executable;

constexpr std::size_t kMaxCachedPlans = 512;
constexpr std::size_t kMaxCachedBytes = std::size_t{48} << 20;

runtime::Cache<Executable>& plans() {
  static runtime::Immortal<runtime::Cache<Executable>> cache(kMaxCachedPlans, kMaxCachedBytes);
  return cache.value;
}

}  // namespace

std::shared_ptr<const Executable> find_executable(const Capture& capture, Device device) {
  const PlanSettings settings = PlanSettings::current();
  runtime::Key key;
  capture.append_key(key);
  append_plan_key(key, device, settings);
  if (auto executable = plans().find(key)) {
    runtime::counters.plan_hits.add();
    return executable;
  }
  return plans().insert(key, build_executable(capture.graph(), device, settings));
}

void clear_plans() {
  plans().clear();
  clear_families();
}

}  // namespace lazuli::frontend
