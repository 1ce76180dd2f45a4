// A model as its file has it, and with weights turned into inputs.
//
// A weight that is also listed as an input is folded like any other, so a model that never replaces
// one loses nothing. The first call that replaces some gets a program of its own, which has the
// folded nodes that depend on them again, and shares all other weights.
#pragma once

#include "frontend/onnx/runner.hpp"

namespace lazuli::onnx {

// Any thread may use it.
class Variants {
 public:
  // Reads the file.
  Variants(const std::filesystem::path& path, SourceLocation where);

  // Those that every call must give.
  [[nodiscard]] const std::vector<TensorInfo>& inputs() const { return inputs_; }
  [[nodiscard]] Runner& plain() const { return *plain_; }
  // It takes `weights` after the other inputs, and before the keys.
  std::shared_ptr<Runner> replacing(const std::vector<TensorInfo>& weights, SourceLocation where);

 private:
  // Nothing if that needs a large weight which folding has used up.
  [[nodiscard]] std::optional<Body> unfolded(const Names& weights) const;
  [[nodiscard]] Body read_again(SourceLocation where) const;

  std::filesystem::path path_;
  std::filesystem::file_time_type written_;
  std::vector<TensorInfo> inputs_;
  std::shared_ptr<Runner> plain_;
  Body folded_;  // If there are optional inputs: the folded nodes, and the small weights.
  std::vector<Node> nodes_;  // And the other nodes, with all of their zero points.

  std::mutex mutex_;
  std::map<Names, std::shared_ptr<Runner>> others_;
};

}  // namespace lazuli::onnx
