// What the formats that hold several named tensors have in common.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "frontend/io/file.hpp"
#include "ir/dims.hpp"
#include "runtime/storage.hpp"

namespace lazuli::frontend {

using Tensors = std::map<std::string, NDArray>;
using Metadata = std::map<std::string, std::string>;

// Ends the message about a tensor that cannot be read.
inline constexpr std::string_view kLoadTheOthers =
    "; to get the other tensors, open the file as a lazuli::TensorFile and load them by name";

// An open file of tensors, for one thread at a time. A `name` must be one of `names()`.
class TensorSource {
 public:
  TensorSource() = default;
  TensorSource(const TensorSource&) = delete;
  TensorSource& operator=(const TensorSource&) = delete;
  virtual ~TensorSource() = default;

  // Sorted.
  [[nodiscard]] virtual std::vector<std::string> names() const = 0;
  // Throws if a header says that `load` would, so that a full load fails before it reads gigabytes.
  virtual void check_type(const std::string& /*name*/) {}
  virtual NDArray load(const std::string& name) = 0;
  virtual Metadata metadata() { return {}; }
};

std::unique_ptr<TensorSource> open_npz(std::unique_ptr<FileReader> file);
std::unique_ptr<TensorSource> open_shards(FileReader& index);

Tensors load_all(TensorSource& source);

template <class Value>
std::vector<std::string> keys_of(const std::map<std::string, Value>& map) {
  std::vector<std::string> keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

struct SavedTensor {
  std::string name;
  DType dtype;
  Shape shape;
  std::shared_ptr<runtime::Storage> storage;  // On the host.
};

// Evaluates the arrays together.
std::vector<SavedTensor> for_saving(const Tensors& arrays);

}  // namespace lazuli::frontend
