// A buffer of the user on an OpenCL device.
#include "frontend/lazy/evaluate.hpp"
#include "frontend/opencl/state.hpp"

namespace lazuli {

using namespace frontend;

namespace {

// Whether a Buffer of `element` can hold the elements of an array of this type.
void check_element(DType dtype, DType element, bool is_read_only) {
  const bool is_bits = (ir::is_half(dtype) && element == DType::UInt16) ||
                       (is_read_only && dtype == DType::Bool && element == DType::UInt8);
  if (dtype != element && !is_bits)
    fail("the array is ", dtype, ", and the buffer holds ", element, "; use astype on the array");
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

}  // namespace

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
  NDArray array = Internals::wrap(record_buffer(state->storage, dtype, shape, state->device));
  close();
  return array;
}

}  // namespace lazuli
