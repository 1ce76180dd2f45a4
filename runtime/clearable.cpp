#include "runtime/clearable.hpp"

#include <mutex>

#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::list<std::function<void()>> functions;
};

Registry& registry() {
  static Immortal<Registry> instance;
  return instance.value;
}

}  // namespace

Clearable::Clearable(std::function<void()> clear) {
  const std::scoped_lock lock(registry().mutex);
  entry_ = registry().functions.insert(registry().functions.end(), std::move(clear));
}

Clearable::~Clearable() {
  const std::scoped_lock lock(registry().mutex);
  registry().functions.erase(entry_);
}

void Clearable::clear_all() {
  const std::scoped_lock lock(registry().mutex);
  for (const std::function<void()>& clear : registry().functions) clear();
}

}  // namespace lazuli::runtime
