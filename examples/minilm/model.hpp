// sentence-transformers/all-MiniLM-L6-v2: a BERT encoder, mean pooling and normalisation.
#pragma once

#include <cstdint>
#include <lazuli/lazuli.hpp>
#include <map>
#include <string>

namespace minilm {

using lazuli::NDArray;

class Model {
 public:
  // `weights` has the names of the published safetensors file.
  explicit Model(std::map<std::string, NDArray> weights, std::int64_t heads = 12);

  // From token ids and their 0/1 padding mask, both (batch, length), to (batch, width) unit
  // vectors.
  NDArray operator()(const NDArray& ids, const NDArray& mask) const;

 private:
  [[nodiscard]] const NDArray& weight(const std::string& name) const;
  [[nodiscard]] NDArray linear(const std::string& name, const NDArray& x) const;
  [[nodiscard]] NDArray norm(const std::string& name, const NDArray& x) const;
  [[nodiscard]] NDArray embed(const NDArray& ids) const;
  [[nodiscard]] NDArray attend(const std::string& name, const NDArray& x,
                               const NDArray& penalty) const;

  std::map<std::string, NDArray> weights_;
  std::int64_t heads_;
};

}  // namespace minilm
