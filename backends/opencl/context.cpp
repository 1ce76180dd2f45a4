#include "backends/opencl/context.hpp"

#include <algorithm>
#include <vector>

#include "backends/opencl/cl.hpp"
#include "backends/opencl/gates.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/counters.hpp"

namespace lazuli::ocl {
namespace {

constexpr std::size_t kMaxCachedKernels = 2048;
constexpr std::size_t kMaxCachedBytes = std::size_t{128} << 20;
// A host that outruns the device would fill its memory with commands, and with bytes to upload.
// So it waits when it is this far ahead.
constexpr std::size_t kPlansAhead = 256;
constexpr std::size_t kBytesAhead = std::size_t{64} << 20;

cl_context create_context(cl_device_id device) {
  require_driver();
  const auto platform = ask<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const cl_context_properties properties[]{CL_CONTEXT_PLATFORM,
                                           reinterpret_cast<cl_context_properties>(platform), 0};
  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(properties, 1, &device, nullptr, nullptr, &status);
  check(status, "clCreateContext");
  return context;
}

}  // namespace

Context::Context(cl_device_id device, Traits traits)
    : device_(device),
      traits_(std::move(traits)),
      handle_(create_context(device)),
      queue_(handle_, device),
      kernels_(kMaxCachedKernels, kMaxCachedBytes) {}

const Gates& Context::gates() {
  const std::scoped_lock lock(gates_mutex_);
  if (!gates_) gates_ = std::make_shared<const Gates>(*this);
  return *gates_;
}

void Context::keep_until(Event event, std::shared_ptr<const void> owner, std::size_t bytes) {
  try {
    collect();
    const std::scoped_lock lock(mutex_);
    Transfer& kept = transfers_.emplace_back();
    kept = {std::move(event), std::move(owner), bytes};
    bytes_in_transfer_ += bytes;
  } catch (const std::bad_alloc&) {
    wait(event);  // The driver may be using the owner's memory.
  }
}

void Context::collect() {
  std::vector<Transfer> ended;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  while (!transfers_.empty() && has_ended(transfers_.front().event)) {
    bytes_in_transfer_ -= ended.emplace_back(std::move(transfers_.front())).bytes;
    transfers_.pop_front();
  }
}

void Context::drain() noexcept {
  if (!has_driver()) return;
  clFinish(queue_.handle());
  const std::scoped_lock lock(mutex_);
  for (const Transfer& transfer : transfers_) {
    cl_event event = transfer.event.get();
    clWaitForEvents(1, &event);
  }
}

std::size_t Context::piece_size(std::size_t bytes) const {
  require_driver();
  return std::max(bytes, std::min(size_class(bytes), traits_.max_allocation));
}

void Context::refuse(std::size_t bytes) const {
  const std::string limit =
      bytes > traits_.max_allocation
          ? cat("allows at most ", format_bytes(traits_.max_allocation), " in one buffer")
          : cat("has ", format_bytes(traits_.memory_bytes), ", of which lazuli holds ",
                format_bytes(allocated_));
  throw OutOfMemory(cat("out of device memory: ", format_bytes(bytes), " are needed, and ",
                        traits_.name, ' ', limit),
                    bytes);
}

// Drivers allocate at a buffer's first use, and some hand out more than they have. So the total is
// counted here, and each new buffer is used at once: a plan must fail before it has written
// anything.
void* Context::acquire(std::size_t bytes) {
  if (bytes > traits_.max_allocation || allocated_ + bytes > traits_.memory_bytes) return nullptr;
  cl_int status = CL_SUCCESS;
  cl_mem memory = clCreateBuffer(handle_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  if (status == CL_SUCCESS) status = queue_.clear_word(memory);
  if (status == CL_SUCCESS) {
    allocated_ += bytes;
    return memory;
  }
  if (memory != nullptr) clReleaseMemObject(memory);
  if (!is_out_of_memory(status) && status != CL_OUT_OF_RESOURCES) check(status, "clCreateBuffer");
  queue_.finish();  // Released buffers are only freed once their commands have run.
  return nullptr;
}

void Context::release(void* memory, std::size_t bytes) {
  allocated_ -= bytes;
  if (has_driver()) clReleaseMemObject(static_cast<cl_mem>(memory));
}

void Context::write(void* memory, std::size_t offset, std::span<const std::byte> bytes,
                    std::shared_ptr<const void> owner) {
  if (bytes_in_transfer_ > kBytesAhead) finish();
  keep_until(queue_.write(static_cast<cl_mem>(memory), offset, bytes), std::move(owner),
             bytes.size());
  submit();
}

void Context::read(void* memory, std::size_t offset, std::span<std::byte> bytes) {
  runtime::counters.waits.add();
  wait(queue_.read(static_cast<cl_mem>(memory), offset, bytes));
  collect();
}

void Context::copy(void* from, std::size_t from_offset, void* to, std::size_t to_offset,
                   std::size_t bytes) {
  queue_.copy(static_cast<cl_mem>(from), from_offset, static_cast<cl_mem>(to), to_offset, bytes);
}

void Context::submit() {
  Event previous;
  if (++submissions_ % kPlansAhead == 0) {
    const std::scoped_lock lock(mutex_);
    previous = std::exchange(milestone_, queue_.barrier());
  }
  queue_.flush();
  if (previous) wait(previous);
  if (bytes_in_transfer_ > 0) collect();
}

void Context::finish() {
  runtime::counters.waits.add();
  queue_.finish();
  collect();
}

}  // namespace lazuli::ocl
