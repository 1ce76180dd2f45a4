// Arrays in files. Loading copies the data to the default device. Saving replaces a file in one
// step, so the old one stays whole if it fails.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Reads a NumPy `.npy` file of version 1, 2 or 3, in either byte order and either element order.
NDArray load_npy(const std::filesystem::path& path, SourceLocation where = {});
/// Evaluates `x` and writes it as `.npy`. That format has no bfloat16.
void save_npy(const std::filesystem::path& path, const NDArray& x, SourceLocation where = {});

/// Reads every tensor of a safetensors file.
std::map<std::string, NDArray> load_safetensors(const std::filesystem::path& path,
                                                SourceLocation where = {});
/// Evaluates the arrays together and writes them as safetensors. Names must be UTF-8.
void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, NDArray>& arrays, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
