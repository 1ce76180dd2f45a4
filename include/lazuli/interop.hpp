// Sharing memory with other code, without a copy. It needs no DLPack header.
//
// lazuli never writes to memory that it borrows. It reads that when an array is evaluated, so
// evaluate what depends on it before you change it. An evaluated result never shares that memory,
// and `copy` takes the elements as they are now.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "lazuli/ndarray.hpp"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)
namespace lazuli {

/// An array on the CPU over your row-major elements, which must be aligned for their type. They
/// must outlive it and all that depends on it; or give an `owner`, which is kept until then.
[[nodiscard]] NDArray borrow_bytes(std::span<const std::byte> bytes, const Shape& shape,
                                   DType dtype, std::shared_ptr<const void> owner = nullptr,
                                   SourceLocation where = {});
/// The same for numbers.
template <Element T>
[[nodiscard]] NDArray borrow(const T* elements, const Shape& shape,
                             std::shared_ptr<const void> owner = nullptr,
                             SourceLocation where = {}) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= static_cast<std::size_t>(size);
  return borrow_bytes(std::as_bytes(std::span(elements, count)), shape, dtype_of<T>,
                      std::move(owner), where);
}

/// Takes over a tensor in the host's memory, with any strides, or one that `to_dlpack` made. Its
/// deleter runs when lazuli has no more use for it. If this throws, the tensor is still yours.
[[nodiscard]] NDArray from_dlpack(DLManagedTensorVersioned* tensor, SourceLocation where = {});
/// The same for the struct of DLPack before 1.0.
[[nodiscard]] NDArray from_dlpack(DLManagedTensor* tensor, SourceLocation where = {});
/// Evaluates the array, and lends its memory, read-only, until you call the tensor's deleter. On an
/// OpenCL device it waits for the kernels, and `data` is a `cl_mem`.
DLManagedTensorVersioned* to_dlpack(const NDArray& x, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
