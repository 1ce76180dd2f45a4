// Makes an array from bytes that the host writes.
#pragma once

#include <functional>
#include <span>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

// An array on the default device, whose bytes `fill` writes.
NDArray make_array(const Shape& shape, DType dtype,
                   const std::function<void(std::span<std::byte>)>& fill);

}  // namespace lazuli::detail
#pragma GCC visibility pop

namespace lazuli::frontend {

using detail::make_array;

}  // namespace lazuli::frontend
