// A command queue of the user, and the events of its commands.
#include "frontend/opencl/state.hpp"

namespace lazuli {

using namespace frontend;

namespace {

std::shared_ptr<QueueState> new_queue(Device device) {
  const Operation operation("opencl::CommandQueue", kNowhere);
  const ocl::Context& context = context_of(device);
  return std::make_shared<QueueState>(device, ocl::Queue(context.handle(), context.device()));
}

}  // namespace

struct detail::OpenClInternals {
  static opencl::CommandQueue retain(Device device, const ocl::Queue& queue) {
    return opencl::CommandQueue(
        std::shared_ptr<void>(std::make_shared<QueueState>(device, queue.duplicate())));
  }

  // Calls `issue` with all that its command on these buffers must wait for.
  template <class Issue>
  static opencl::Event enqueue(const QueueState& queue, std::span<const UntypedBuffer> buffers,
                               const std::vector<opencl::Event>& after, Issue issue) {
    std::vector<std::shared_ptr<BufferState>> states;
    std::vector<ocl::Event> preconditions;
    for (const UntypedBuffer& buffer : buffers) {
      require_same(queue.device, states.emplace_back(state_of(buffer))->device, "buffer");
      preconditions.push_back(states.back()->ready());
    }
    for (const opencl::Event& event : after) {
      if (!Internals::handle(event)) continue;
      const auto state = state_of(event);
      require_same(queue.device, state->device, "event");
      preconditions.push_back(state->event);
    }
    const ocl::Event command = issue(preconditions);
    for (const auto& state : states) state->note_use(queue.queue, command);
    queue.queue.flush();
    return opencl::Event(std::make_shared<EventState>(queue.device, command));
  }

  template <class Issue>
  static opencl::Event transfer(const opencl::CommandQueue& on, const UntypedBuffer& buffer,
                                std::size_t bytes, std::shared_ptr<const void> owner,
                                const std::vector<opencl::Event>& after, Issue issue) {
    const auto queue = state_of(on);
    const auto state = state_of(buffer);
    if (!owner) fail("the pointer to the vector is null");
    if (bytes > state->storage->bytes())
      fail("the vector has ", bytes, " bytes, and the buffer only ", state->storage->bytes());
    return enqueue(*queue, {&buffer, 1}, after, [&](ocl::Events preconditions) {
      ocl::Event command = issue(queue->queue, state->memory(), preconditions);
      context_of(queue->device).keep_until(command, std::move(owner), bytes);
      return command;
    });
  }
};

namespace opencl {

using detail::OpenClInternals;

void Event::wait() const {
  const Operation operation("Event::wait", kNowhere);
  const auto state = state_of(*this);
  ocl::wait(state->event);
  context_of(state->device).collect();
}

bool Event::is_complete() const {
  const Operation operation("Event::is_complete", kNowhere);
  return ocl::is_complete(state_of(*this)->event);
}

double Event::seconds() const {
  const Operation operation("Event::seconds", kNowhere);
  const ocl::Event event = state_of(*this)->event;
  return std::chrono::duration<double>(ocl::interval(event, event, {}).duration).count();
}

_cl_event* Event::handle() const {
  const Operation operation("Event::handle", kNowhere);
  return state_of(*this)->event.get();
}

CommandQueue::CommandQueue(Device device) : Resource(new_queue(device)) {}

CommandQueue CommandQueue::default_queue(Device device) {
  const Operation operation("CommandQueue::default_queue", kNowhere);
  return OpenClInternals::retain(device, context_of(device).queue());
}

Event CommandQueue::enqueue_nd_range_kernel(const Kernel& kernel, const Range& range,
                                            const std::vector<Event>& after) {
  const Operation operation("enqueue_nd_range_kernel", kNowhere);
  const auto queue = state_of(*this);
  const auto state = state_of(kernel);
  require_same(queue->device, state->device, "kernel");
  if (range.global.empty() || range.global.size() > 3 ||
      (!range.local.empty() && range.local.size() != range.global.size())) {
    fail("a range has 1 to 3 global sizes, and as many local ones or none; not ",
         range.global.size(), " and ", range.local.size());
  }
  const std::scoped_lock lock(state->mutex);
  if (!state->has_arguments) fail("the kernel has no arguments yet; call set_args first");
  return OpenClInternals::enqueue(*queue, state->buffers, after, [&](ocl::Events preconditions) {
    if (std::ranges::count(range.global, 0) > 0) return queue->queue.barrier(preconditions);
    ocl::Event command = queue->queue.launch(state->function.handle(), {range.global, range.local},
                                             true, preconditions);
    context_of(queue->device).keep_until(command, nullptr, 0);
    return command;
  });
}

Event CommandQueue::write(const UntypedBuffer& buffer, std::span<const std::byte> bytes,
                          std::shared_ptr<const void> owner, const std::vector<Event>& after) {
  const Operation operation("enqueue_write_buffer", kNowhere);
  if (state_of(buffer)->is_borrowed)
    fail("the buffer is borrowed from an array, which never changes");
  return OpenClInternals::transfer(
      *this, buffer, bytes.size(), std::move(owner), after,
      [&](const ocl::Queue& queue, _cl_mem* memory, ocl::Events preconditions) {
        return queue.write(memory, 0, bytes, preconditions);
      });
}

Event CommandQueue::read(const UntypedBuffer& buffer, std::span<std::byte> bytes,
                         std::shared_ptr<const void> owner, const std::vector<Event>& after) {
  const Operation operation("enqueue_read_buffer", kNowhere);
  return OpenClInternals::transfer(
      *this, buffer, bytes.size(), std::move(owner), after,
      [&](const ocl::Queue& queue, _cl_mem* memory, ocl::Events preconditions) {
        return queue.read(memory, 0, bytes, preconditions);
      });
}

void CommandQueue::finish() const {
  const Operation operation("CommandQueue::finish", kNowhere);
  const auto state = state_of(*this);
  state->queue.finish();
  context_of(state->device).collect();
}

CommandQueue CommandQueue::duplicate() const {
  const Operation operation("CommandQueue::duplicate", kNowhere);
  const auto state = state_of(*this);
  return OpenClInternals::retain(state->device, state->queue);
}

_cl_command_queue* CommandQueue::handle() const {
  const Operation operation("CommandQueue::handle", kNowhere);
  return state_of(*this)->queue.handle();
}

Device CommandQueue::device() const {
  const Operation operation("CommandQueue::device", kNowhere);
  return state_of(*this)->device;
}

}  // namespace opencl
}  // namespace lazuli
