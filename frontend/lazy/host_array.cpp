#include "frontend/lazy/host_array.hpp"

#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/ranges.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/settings.hpp"

namespace lazuli::detail {

NDArray make_array(const Shape& shape, DType dtype,
                   const std::function<void(std::span<std::byte>)>& fill) {
  using namespace frontend;
  check_shape(shape);
  check_dtype(dtype);
  const std::size_t bytes = ir::byte_count(shape, dtype);
  const Device device = default_device();
  auto storage = allocate(bytes, device);
  const NodePtr node = record_buffer(storage, dtype, shape, device);
  storage->block().write(0, bytes, [&](std::span<std::byte> buffer) {
    fill(buffer);
    if (storage->place() != nullptr) {
      node->range.set(range_before_upload(buffer, dtype));
      storage->note_range(node->range.get(), dtype);
    }
    if (dtype != DType::Bool) return;
    std::byte* const values = buffer.data();
    const std::size_t count = buffer.size();
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i)
      values[i] = static_cast<std::byte>(values[i] != std::byte{0});  // As a C++ bool must be.
  });
  // Quantised weights that come from a file should not take twice their size once they are packed.
  constexpr std::size_t kSmallestWeight = std::size_t{64} << 10;
  if (ir::is_byte(dtype) && bytes >= kSmallestWeight) storage->mark_as_weight();
  return Internals::wrap(node);
}

}  // namespace lazuli::detail
