// What the public queues, events, buffers and kernels of lazuli::opencl hold.
//
// The pool reuses memory as soon as it is freed, which is safe on the backend's own in-order queue.
// A user's queue runs beside that one. So a buffer has a point on the backend's queue that other
// queues wait for, and when it is freed the backend's queue waits for their commands on it.
#pragma once

#include <deque>
#include <mutex>

#include "backends/opencl/program.hpp"
#include "backends/registry.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/opencl.hpp"

namespace lazuli::frontend {

using detail::UntypedBuffer;

inline constexpr SourceLocation kNowhere = SourceLocation::unknown();

inline ocl::Context& context_of(Device device) {
  if (backends::device_id(device) < 0)
    fail(device.name(), " is not an OpenCL device; use Device::opencl()");
  return ocl::context(backends::device_id(device));
}

inline void require_same(Device expected, Device given, std::string_view kind) {
  if (given != expected)
    fail("the ", kind, " belongs to ", given.name(), ", not to ", expected.name());
}

// For destructors. A fault of the device shows again at the next call that can throw.
template <class Action>
void quietly(Action action) noexcept {
  try {
    action();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

struct EventState {
  Device device;
  ocl::Event event;
};

struct QueueState {
  // For commands that went through its raw handle.
  ~QueueState() {
    quietly([&] { context_of(device).keep_until(queue.barrier(), nullptr, 0); });
  }

  Device device;
  ocl::Queue queue;
};

class BufferState {
 public:
  BufferState(Device place, std::shared_ptr<runtime::Storage> memory, bool belongs_to_array)
      : device(place),
        storage(std::move(memory)),
        is_borrowed(belongs_to_array),
        own_(context_of(place).queue()),
        ready_(own_.barrier()) {
    own_.flush();
  }
  ~BufferState() {
    quietly([&] { rejoin(); });
  }

  [[nodiscard]] _cl_mem* memory() const { return ocl::memory_of(storage->block()); }
  [[nodiscard]] const ocl::Event& ready() const { return ready_; }

  void note_use(const ocl::Queue& queue, const ocl::Event& command) {
    if (queue.handle() == own_.handle()) return;
    const std::scoped_lock lock(mutex_);
    while (!uses_.empty() && ocl::has_ended(uses_.front())) uses_.pop_front();
    try {
      uses_.push_back(command);
    } catch (const std::bad_alloc&) {
      ocl::wait(command);  // Then nothing needs to remember it.
    }
  }

  // Has the backend's queue wait for the commands of other queues.
  void rejoin() {
    const std::scoped_lock lock(mutex_);
    for (const ocl::Event& command : uses_) own_.barrier({&command, 1}, /*wants_event=*/false);
    uses_.clear();
  }

  const Device device;
  const std::shared_ptr<runtime::Storage> storage;
  const bool is_borrowed;

 private:
  const ocl::Queue& own_;
  ocl::Event ready_;
  std::mutex mutex_;
  std::deque<ocl::Event> uses_;  // Commands of other queues that may not have ended.
};

struct KernelState {
  Device device;
  ocl::Function function;
  std::vector<ocl::Function::Parameter> parameters = function.parameters();
  std::mutex mutex = {};
  bool has_arguments = parameters.empty();
  std::vector<UntypedBuffer> buffers = {};
};

template <class State>
std::shared_ptr<State> state_of(const detail::Resource& resource, std::string_view kind) {
  return std::static_pointer_cast<State>(Internals::object(resource, kind));
}
inline auto state_of(const opencl::Event& event) { return state_of<EventState>(event, "event"); }
inline auto state_of(const opencl::CommandQueue& queue) {
  return state_of<QueueState>(queue, "queue");
}
inline auto state_of(const UntypedBuffer& buffer) {
  return state_of<BufferState>(buffer, "buffer");
}
inline auto state_of(const opencl::Kernel& kernel) {
  return state_of<KernelState>(kernel, "kernel");
}

}  // namespace lazuli::frontend
