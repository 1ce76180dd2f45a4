#include "runtime/profile.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>

#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<Recording*> recordings;
};

Registry& registry() {
  static Immortal<Registry> instance;
  return instance.value;
}

}  // namespace

int thread_number() {
  thread_local const auto number = static_cast<int>(syscall(SYS_gettid));
  return number;
}

Recording::Recording() {
  const std::scoped_lock lock(registry().mutex);
  registry().recordings.push_back(this);
  ++count_;
}

Recording::~Recording() {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().recordings, this);
  --count_;
}

void Recording::add(std::string_view category, std::string_view name, const Timing& timing) {
  if (!any()) return;
  const std::scoped_lock lock(registry().mutex);
  for (Recording* recording : registry().recordings) {
    try {
      if (recording->events_.size() < kMaxEvents) {
        recording->events_.push_back({category, std::string(name), timing, thread_number()});
        continue;
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a destructor calls this.
    }
    ++recording->dropped_;
  }
}

std::vector<Event> Recording::events() const {
  const std::scoped_lock lock(registry().mutex);
  return events_;
}

}  // namespace lazuli::runtime
