// OpenCL kernels of your own, on the devices and the buffers that lazuli's arrays use.
//
// Each class is a cheap value. Copies refer to the same thing, which is released with the last of
// them, by `close()`, or by the ResourceScope that it was made in. `is_valid()` says whether one
// is still open. Commands that are under way keep what they need. Any thread may use these values;
// raw handles are borrowed, not retained.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazuli/detail/resource.hpp"
#include "lazuli/device.hpp"
#include "lazuli/ndarray.hpp"

// What cl_command_queue, cl_event, cl_kernel and cl_mem point to.
struct _cl_command_queue;
struct _cl_event;
struct _cl_kernel;
struct _cl_mem;

#pragma GCC visibility push(default)
namespace lazuli {

namespace detail {

// The part of an opencl::Buffer that does not depend on its element type.
class UntypedBuffer : public Resource {
 public:
  /// The `cl_mem`, which may be larger than the buffer. Commands that you enqueue on it yourself
  /// are ordered with lazuli's only on the `default_queue`.
  [[nodiscard]] _cl_mem* handle() const;
  /// The device that it lies on.
  [[nodiscard]] Device device() const;

 protected:
  UntypedBuffer() = default;
  UntypedBuffer(Device device, std::size_t count, std::size_t element_bytes);
  UntypedBuffer(const NDArray& array, DType element);

  [[nodiscard]] std::size_t bytes() const;
  NDArray into_array(const Shape& shape, DType dtype, DType element);
};
}  // namespace detail

namespace opencl {

/// Stands for one command of a queue.
class Event : public detail::Resource {
 public:
  /// Holds nothing. Among preconditions it is ignored.
  Event() = default;

  /// Blocks until the command has run. Throws if it failed.
  void wait() const;
  /// Whether it has run. Throws if it failed.
  [[nodiscard]] bool is_complete() const;
  /// Waits, and gives the time that it took by the device's clock.
  [[nodiscard]] double seconds() const;
  /// The `cl_event`.
  [[nodiscard]] _cl_event* handle() const;

 private:
  friend struct detail::OpenClInternals;
  explicit Event(std::shared_ptr<void> state) : Resource(std::move(state)) {}
};

/// Elements in a device's memory. They come from the arrays' pool, and count against a scope's
/// limit. It also has `device()`, and `handle()` for the `cl_mem`.
template <class T>
class Buffer : public detail::UntypedBuffer {
  static_assert(std::is_trivially_copyable_v<T>, "A device gets its elements byte by byte.");

 public:
  /// Holds nothing.
  Buffer() = default;
  /// `count` uninitialised elements.
  Buffer(Device device, std::size_t count) : UntypedBuffer(device, count, sizeof(T)) {}

  /// Evaluates the array, and gives its row-major elements without a copy. Arrays never change, so
  /// this buffer cannot be written, and only binds to a `const` parameter of a kernel. T is the
  /// array's element type: for float16 and bfloat16 `std::uint16_t`, and for bool also
  /// `std::uint8_t`.
  static Buffer borrow(const NDArray& array) { return Buffer(array); }
  /// Closes this buffer, and makes an array of its memory without a copy. What is computed from the
  /// array waits for the commands that have been enqueued on the buffer.
  [[nodiscard]] NDArray to_array(const Shape& shape, DType dtype = dtype_of<T>) && {
    return into_array(shape, dtype, dtype_of<T>);
  }

  /// The number of elements.
  [[nodiscard]] std::size_t size() const { return bytes() / sizeof(T); }

 private:
  explicit Buffer(const NDArray& array) : UntypedBuffer(array, dtype_of<T>) {}
};

/// The argument for a `local` pointer.
struct LocalMemory {
  std::size_t bytes = 0;  ///< For each work-group.
};

/// A kernel function, and its current arguments.
class Kernel : public detail::Resource {
 public:
  /// Holds nothing.
  Kernel() = default;
  /// Builds OpenCL C with these compiler options. The error for a bad source has the compiler's
  /// log.
  Kernel(Device device, const std::string& source, const std::string& name,
         const std::string& options = "");

  /// Sets every argument, for later launches: a `Buffer`, `LocalMemory`, or a number or struct with
  /// the bytes of its parameter, such as `1.5F` for a float.
  template <class... Args>
  void set_args(const Args&... args) {
    set_arguments({argument(args)...});
  }

  /// The `cl_kernel`.
  [[nodiscard]] _cl_kernel* handle() const;

 private:
  struct Argument {
    const detail::UntypedBuffer* buffer = nullptr;
    const void* value = nullptr;
    std::size_t bytes = 0;
    DType dtype = DType::Unknown;  // Of a number, or of a buffer's numbers.
  };

  template <class T>
  static constexpr DType number_type() {
    if constexpr (Element<T>) return dtype_of<T>;
    return DType::Unknown;
  }
  template <class T>
  static Argument argument(const Buffer<T>& buffer) {
    return {&buffer, nullptr, 0, number_type<T>()};
  }
  template <class T>
  static Argument argument(const T& value) {
    if constexpr (std::is_same_v<T, LocalMemory>) {
      return {nullptr, nullptr, value.bytes};
    } else {
      static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                    "set_args: pass a Buffer, LocalMemory or a plain value. For an array, use "
                    "Buffer<T>::borrow.");
      return {nullptr, &value, sizeof(T), number_type<T>()};
    }
  }
  void set_arguments(const std::vector<Argument>& arguments);
};

/// Work-items along one to three axes.
struct Range {
  /// A number of work-items, of any integer type.
  struct Count {
    /// As given.
    template <detail::Integer T>
    Count(T count) : value(static_cast<std::size_t>(count)) {}
    /// The number.
    operator std::size_t() const { return value; }

    std::size_t value;  ///< The number.
  };

  /// The driver chooses the size of a work-group.
  Range(std::initializer_list<Count> global_size)
      : global(global_size.begin(), global_size.end()) {}
  /// The same in work-groups that divide it: `Range{64, 64}.in_groups_of({8, 8})`.
  [[nodiscard]] Range in_groups_of(std::initializer_list<Count> local_size) const {
    Range range = *this;
    range.local.assign(local_size.begin(), local_size.end());
    return range;
  }

  std::vector<std::size_t> global;  ///< In all.
  std::vector<std::size_t> local;   ///< In a work-group, or empty.
};

/// Runs commands in order. No `enqueue` function blocks: its command starts once the events in
/// `after`, of any queue of the device, are complete.
class CommandQueue : public detail::Resource {
 public:
  /// Holds nothing.
  CommandQueue() = default;
  /// A new queue.
  explicit CommandQueue(Device device);
  /// The queue that lazuli's own kernels run on. Closing this value leaves that running.
  static CommandQueue default_queue(Device device);

  /// Launches the kernel with its current arguments.
  Event enqueue_nd_range_kernel(const Kernel& kernel, const Range& range,
                                const std::vector<Event>& after = {});

  /// Copies all of `source` to the start of the buffer, and keeps it until then.
  template <class T>
  Event enqueue_write_buffer(const Buffer<T>& buffer, std::vector<T> source,
                             const std::vector<Event>& after = {}) {
    return enqueue_write_buffer(buffer, std::make_shared<const std::vector<T>>(std::move(source)),
                                after);
  }
  /// The same for a vector that is shared. It must not change until the event is complete.
  template <class T>
  Event enqueue_write_buffer(
      const Buffer<T>& buffer,
      const std::shared_ptr<const std::vector<std::type_identity_t<T>>>& source,
      const std::vector<Event>& after = {}) {
    return write(buffer, source ? std::as_bytes(std::span(*source)) : std::span<const std::byte>(),
                 source, after);
  }
  /// Fills all of `destination` from the start of the buffer, and keeps it until then. It must not
  /// be touched until the event is complete.
  template <class T>
  Event enqueue_read_buffer(const Buffer<T>& buffer,
                            const std::shared_ptr<std::vector<T>>& destination,
                            const std::vector<Event>& after = {}) {
    return read(
        buffer,
        destination ? std::as_writable_bytes(std::span(*destination)) : std::span<std::byte>(),
        destination, after);
  }

  /// Blocks until every command has run.
  void finish() const;
  /// Retains the same queue, as a value that is closed apart from this one.
  [[nodiscard]] CommandQueue duplicate() const;
  /// The `cl_command_queue`.
  [[nodiscard]] _cl_command_queue* handle() const;
  /// The device that it runs on.
  [[nodiscard]] Device device() const;

 private:
  friend struct detail::OpenClInternals;
  explicit CommandQueue(std::shared_ptr<void> state) : Resource(std::move(state)) {}

  Event write(const detail::UntypedBuffer& buffer, std::span<const std::byte> bytes,
              std::shared_ptr<const void> owner, const std::vector<Event>& after);
  Event read(const detail::UntypedBuffer& buffer, std::span<std::byte> bytes,
             std::shared_ptr<const void> owner, const std::vector<Event>& after);
};

}  // namespace opencl
}  // namespace lazuli
#pragma GCC visibility pop
