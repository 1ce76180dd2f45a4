// The public face of the OpenCL backend's queues, buffers and kernels.
//
// The pool reuses memory as soon as it is freed, which is safe on the backend's own in-order queue.
// A user's queue runs beside that one. So a buffer has a point on the backend's queue that other
// queues wait for, and when it is freed the backend's queue waits for their commands on it.
#include "lazuli/opencl.hpp"

#include <deque>

#include "backends/opencl/program.hpp"
#include "frontend/evaluate.hpp"
#include "frontend/record.hpp"
#include "lazuli/error.hpp"

namespace lazuli {

using namespace frontend;
using detail::UntypedBuffer;

namespace {

constexpr SourceLocation kNowhere = SourceLocation::unknown();

ocl::Context& context_of(Device device) {
  if (Access::id(device) < 0) fail(device.name(), " is not an OpenCL device; use Device::opencl()");
  return ocl::context(Access::id(device));
}

void require_same(Device expected, Device given, std::string_view kind) {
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
  return std::static_pointer_cast<State>(Access::object(resource, kind));
}
auto state_of(const opencl::Event& event) { return state_of<EventState>(event, "event"); }
auto state_of(const opencl::CommandQueue& queue) { return state_of<QueueState>(queue, "queue"); }
auto state_of(const UntypedBuffer& buffer) { return state_of<BufferState>(buffer, "buffer"); }
auto state_of(const opencl::Kernel& kernel) { return state_of<KernelState>(kernel, "kernel"); }

// Whether a Buffer of `element` can hold the elements of an array of this type.
void check_element(DType dtype, DType element, bool is_read_only) {
  const bool is_bits = (ir::is_half(dtype) && element == DType::UInt16) ||
                       (is_read_only && dtype == DType::Bool && element == DType::UInt8);
  if (dtype != element && !is_bits)
    fail("the array is ", dtype, ", and the buffer holds ", element, "; use astype on the array");
}

// Bytes may stand for anything, and integers of one size for each other.
bool is_mistaken_for(DType given, DType declared) {
  if (itemsize(given) <= 1 || itemsize(declared) <= 1) return false;
  return itemsize(given) != itemsize(declared) || is_floating(given) != is_floating(declared);
}

std::shared_ptr<BufferState> new_buffer(Device device, std::size_t count,
                                        std::size_t element_bytes) {
  const Operation operation("opencl::Buffer", kNowhere);
  context_of(device);
  if (count > ir::kMaxElements / element_bytes) fail(count, " elements are more than 2^56 bytes");
  return std::make_shared<BufferState>(device, allocate(count * element_bytes, device), false);
}

std::shared_ptr<BufferState> borrowed_buffer(const NDArray& array, DType element) {
  const Operation operation("Buffer::borrow", kNowhere);
  context_of(array.device());
  check_element(array.dtype(), element, true);
  return std::make_shared<BufferState>(array.device(), evaluated_node(array)->storage, true);
}

std::shared_ptr<KernelState> new_kernel(Device device, const std::string& source,
                                        const std::string& name, const std::string& options) {
  const Operation operation("opencl::Kernel", kNowhere);
  return std::make_shared<KernelState>(
      device, ocl::Program::build_for_user(context_of(device), source, options).function(name));
}

std::shared_ptr<QueueState> new_queue(Device device) {
  const Operation operation("opencl::CommandQueue", kNowhere);
  const ocl::Context& context = context_of(device);
  return std::make_shared<QueueState>(device, ocl::Queue(context.handle(), context.device()));
}

}  // namespace

struct detail::OpenClAccess {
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
      if (!Access::handle(event)) continue;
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

UntypedBuffer::UntypedBuffer(Device device, std::size_t count, std::size_t element_bytes)
    : Resource(new_buffer(device, count, element_bytes)) {}
UntypedBuffer::UntypedBuffer(const NDArray& array, DType element)
    : Resource(borrowed_buffer(array, element)) {}

_cl_mem* UntypedBuffer::handle() const {
  const Operation operation("Buffer::handle", kNowhere);
  return state_of(*this)->memory();
}

Device UntypedBuffer::device() const {
  const Operation operation("Buffer::device", kNowhere);
  return state_of(*this)->device;
}

std::size_t UntypedBuffer::bytes() const {
  const Operation operation("Buffer::size", kNowhere);
  return state_of(*this)->storage->bytes();
}

NDArray UntypedBuffer::into_array(const Shape& shape, DType dtype, DType element) {
  const Operation operation("Buffer::to_array", kNowhere);
  const auto state = state_of(*this);
  check_shape(shape);
  check_element(dtype, element, false);
  if (ir::byte_count(shape, dtype) != state->storage->bytes()) {
    fail("the shape ", shape, " has ", ir::element_count(shape), " elements, and the buffer ",
         state->storage->bytes() / itemsize(dtype));
  }
  state->rejoin();
  NDArray array = Access::wrap(record_buffer(state->storage, dtype, shape, state->device));
  close();
  return array;
}

namespace opencl {

using detail::OpenClAccess;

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

Kernel::Kernel(Device device, const std::string& source, const std::string& name,
               const std::string& options)
    : Resource(new_kernel(device, source, name, options)) {}

void Kernel::set_arguments(const std::vector<Argument>& arguments) {
  using Kind = ocl::Function::Parameter::Kind;
  const Operation operation("Kernel::set_args", kNowhere);
  const auto state = state_of(*this);
  const std::scoped_lock lock(state->mutex);
  if (arguments.size() != state->parameters.size()) {
    fail("the kernel takes ", state->parameters.size(), " arguments, not ", arguments.size());
  }
  state->has_arguments = false;
  state->buffers.clear();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto& [buffer, value, bytes, dtype] = arguments[i];
    const Kind kind = state->parameters[i].kind;
    const std::string parameter = cat("argument ", i, " (", state->parameters[i].declaration, ')');
    if (kind == Kind::Value   ? value == nullptr
        : kind == Kind::Local ? buffer != nullptr || value != nullptr
                              : buffer == nullptr) {
      fail(parameter, " must be ",
           kind == Kind::Value   ? "a plain value"
           : kind == Kind::Local ? "LocalMemory"
                                 : "a Buffer");
    }
    if (const DType declared = state->parameters[i].dtype; is_mistaken_for(dtype, declared)) {
      fail(parameter, " cannot take ", dtype);
    }
    if (buffer == nullptr) {
      try {
        state->function.set_argument(i, bytes, value);
      } catch (const Error& error) {
        fail(parameter, " cannot take a value of ", bytes, " bytes; ", error.what());
      }
      continue;
    }
    const auto bound = state_of(*buffer);
    require_same(state->device, bound->device, "buffer");
    if (bound->is_borrowed && kind != Kind::ConstantBuffer)
      fail(parameter,
           " is borrowed from an array, which never changes; declare the parameter const");
    state->function.set_argument(i, bound->memory());
    state->buffers.push_back(*buffer);
  }
  state->has_arguments = true;
}

_cl_kernel* Kernel::handle() const {
  const Operation operation("Kernel::handle", kNowhere);
  return state_of(*this)->function.handle();
}

CommandQueue::CommandQueue(Device device) : Resource(new_queue(device)) {}

CommandQueue CommandQueue::default_queue(Device device) {
  const Operation operation("CommandQueue::default_queue", kNowhere);
  return OpenClAccess::retain(device, context_of(device).queue());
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
  return OpenClAccess::enqueue(*queue, state->buffers, after, [&](ocl::Events preconditions) {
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
  return OpenClAccess::transfer(
      *this, buffer, bytes.size(), std::move(owner), after,
      [&](const ocl::Queue& queue, _cl_mem* memory, ocl::Events preconditions) {
        return queue.write(memory, 0, bytes, preconditions);
      });
}

Event CommandQueue::read(const UntypedBuffer& buffer, std::span<std::byte> bytes,
                         std::shared_ptr<const void> owner, const std::vector<Event>& after) {
  const Operation operation("enqueue_read_buffer", kNowhere);
  return OpenClAccess::transfer(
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
  return OpenClAccess::retain(state->device, state->queue);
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
