#include "backends/opencl/queue.hpp"

#include "backends/opencl/cl.hpp"
#include "lazuli/detail/small_vector.hpp"

namespace lazuli::ocl {
namespace {

struct HeldEvent {
  cl_event handle = nullptr;

  ~HeldEvent() {
    if (handle != nullptr && has_driver()) clReleaseEvent(handle);
  }
};

// `call` gets the last three arguments that every clEnqueue function has.
template <class Call>
Event enqueue(std::string_view name, Events after, bool wants_event, Call call) {
  require_driver();
  detail::SmallVector<cl_event, 4> list;
  for (const Event& event : after) list.push_back(event.get());
  // Allocated first: once the command is queued, the driver may use memory that unwinding would
  // free.
  const auto holder = wants_event ? std::make_shared<HeldEvent>() : nullptr;
  // Drivers refuse an empty list that is not null.
  check(call(static_cast<cl_uint>(list.size()), list.empty() ? nullptr : list.data(),
             holder ? &holder->handle : nullptr),
        name);
  return holder ? Event(holder, holder->handle) : nullptr;
}

}  // namespace

Queue::Queue(cl_context context, cl_device_id device) {
  require_driver();
  cl_int status = CL_SUCCESS;
  handle_ = own(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status));
  check(status, "clCreateCommandQueue");
}

Queue Queue::duplicate() const {
  require_driver();
  check(clRetainCommandQueue(handle()), "clRetainCommandQueue");
  Queue same = *this;
  same.handle_ = own(handle());
  return same;
}

Event Queue::launch(cl_kernel kernel, Range range, bool wants_event, Events after) const {
  return enqueue("clEnqueueNDRangeKernel", after, wants_event, [&](auto... order) {
    return clEnqueueNDRangeKernel(handle(), kernel, static_cast<cl_uint>(range.global.size()),
                                  nullptr, range.global.data(),
                                  range.local.empty() ? nullptr : range.local.data(), order...);
  });
}

Event Queue::write(cl_mem memory, std::size_t offset, std::span<const std::byte> bytes,
                   Events after) const {
  if (bytes.empty()) return barrier(after);  // OpenCL refuses to move no bytes.
  return enqueue("clEnqueueWriteBuffer", after, true, [&](auto... order) {
    return clEnqueueWriteBuffer(handle(), memory, CL_FALSE, offset, bytes.size(), bytes.data(),
                                order...);
  });
}

Event Queue::read(cl_mem memory, std::size_t offset, std::span<std::byte> bytes,
                  Events after) const {
  if (bytes.empty()) return barrier(after);
  return enqueue("clEnqueueReadBuffer", after, true, [&](auto... order) {
    return clEnqueueReadBuffer(handle(), memory, CL_FALSE, offset, bytes.size(), bytes.data(),
                               order...);
  });
}

void Queue::copy(cl_mem from, std::size_t from_offset, cl_mem to, std::size_t to_offset,
                 std::size_t bytes) const {
  enqueue("clEnqueueCopyBuffer", {}, false, [&](auto... order) {
    return clEnqueueCopyBuffer(handle(), from, to, from_offset, to_offset, bytes, order...);
  });
}

int Queue::clear_word(cl_mem memory) const {
  require_driver();
  const cl_int zero = 0;
  return clEnqueueFillBuffer(handle(), memory, &zero, sizeof(zero), 0, sizeof(zero), 0, nullptr,
                             nullptr);
}

Event Queue::barrier(Events after, bool wants_event) const {
  return enqueue("clEnqueueBarrierWithWaitList", after, wants_event,
                 [&](auto... order) { return clEnqueueBarrierWithWaitList(handle(), order...); });
}

void Queue::flush() const {
  require_driver();
  check(clFlush(handle()), "clFlush");
}

void Queue::finish() const {
  require_driver();
  check(clFinish(handle()), "clFinish");
}

void wait(const Event& event) {
  require_driver();
  cl_event handle = event.get();
  check(clWaitForEvents(1, &handle), "clWaitForEvents");
}

// Only a wait makes a command's writes visible, so these two wait for one that is complete.
bool is_complete(const Event& event) {
  require_driver();
  const auto status = ask<cl_int>(clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
  if (status < 0) check(status, "a command");
  if (status == CL_COMPLETE) wait(event);
  return status == CL_COMPLETE;
}

bool has_ended(const Event& event) noexcept {
  cl_int status = CL_QUEUED;  // If the driver cannot say, its memory may still be in use.
  cl_event handle = event.get();
  clGetEventInfo(handle, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, nullptr);
  if (status == CL_COMPLETE) clWaitForEvents(1, &handle);
  return status <= CL_COMPLETE;
}

runtime::Interval interval(const Event& first, const Event& last,
                           runtime::Clock::time_point enqueued) {
  wait(last);
  const auto time = [](const Event& event, cl_profiling_info moment) {
    return std::chrono::nanoseconds(ask<cl_ulong>(clGetEventProfilingInfo, event.get(), moment));
  };
  const auto start = time(first, CL_PROFILING_COMMAND_START);
  return {enqueued + (start - time(first, CL_PROFILING_COMMAND_QUEUED)),
          time(last, CL_PROFILING_COMMAND_END) - start};
}

}  // namespace lazuli::ocl
