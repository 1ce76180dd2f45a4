// The .npy format, which is also that of each member of an .npz file.
#pragma once

#include "frontend/io/file.hpp"

namespace lazuli::frontend {

// `remedy` ends the message about a file that is sound, but holds what lazuli has no type for.
NDArray read_npy(Reader& file, std::string_view remedy = "");

// All that comes before the elements.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace lazuli::frontend
