// Arrays in files. Loading copies the data to the default device. Saving replaces a file in one
// step, so the old one stays whole if it fails, and the new one keeps its permissions.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Reads a NumPy `.npy` file of version 1, 2 or 3, in either byte order and either element order.
[[nodiscard]] NDArray load_npy(const std::filesystem::path& path, SourceLocation where = {});
/// Evaluates `x` and writes it as `.npy`. That format has no bfloat16.
void save_npy(const std::filesystem::path& path, const NDArray& x, SourceLocation where = {});

/// Reads every array of a NumPy `.npz` file, compressed or not.
[[nodiscard]] std::map<std::string, NDArray> load_npz(const std::filesystem::path& path,
                                                      SourceLocation where = {});
/// Evaluates the arrays together and writes them as `numpy.savez` does. Names must be UTF-8.
void save_npz(const std::filesystem::path& path, const std::map<std::string, NDArray>& arrays,
              SourceLocation where = {});
/// The same, as `numpy.savez_compressed` does.
void save_npz_compressed(const std::filesystem::path& path,
                         const std::map<std::string, NDArray>& arrays, SourceLocation where = {});

/// Reads every tensor of a safetensors file, or of the shards that an `.index.json` file lists.
/// `TensorFile` reads chosen tensors, and the metadata.
[[nodiscard]] std::map<std::string, NDArray> load_safetensors(const std::filesystem::path& path,
                                                              SourceLocation where = {});
/// Evaluates the arrays together and writes them as safetensors. Names must be UTF-8.
void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, NDArray>& arrays, SourceLocation where = {});
/// The same, with `metadata` as the file's `__metadata__`. It is a template only so that `{}` as
/// the third argument is not ambiguous.
template <class = void>
void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, NDArray>& arrays,
                      const std::map<std::string, std::string>& metadata,
                      SourceLocation where = {});

/// An open safetensors file, index of shards or `.npz` file, whose tensors are read one by one. It
/// keeps to the file that it opened, even if a save replaces that. Copies are cheap, and any thread
/// may use them.
class TensorFile {
 public:
  /// Reads the list of tensors. The file's contents tell its format.
  explicit TensorFile(const std::filesystem::path& path, SourceLocation where = {});

  /// The name of every tensor, sorted, also of those whose types lazuli lacks.
  [[nodiscard]] std::vector<std::string> names() const;
  /// Reads one tensor.
  [[nodiscard]] NDArray load(const std::string& name, SourceLocation where = {}) const;
  /// The `__metadata__` of a safetensors file, or of all shards together. An `.npz` file has none.
  [[nodiscard]] std::map<std::string, std::string> metadata(SourceLocation where = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lazuli
#pragma GCC visibility pop
