// A model with one node of each kind.
//
// An operator records the same ops whenever it has the same attributes, and inputs of the same
// shapes. So of thirty equal layers, one says all that there is to know about a new size. The
// sketch keeps the first node of each such kind. Every number in the model's graph is then also in
// the sketch's, which takes a small part of the time to record.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "frontend/onnx/interpreter.hpp"

namespace lazuli::onnx {

class Sketch {
 public:
  // The tensors that depend on the data. Those with one number have always had one type and shape.
  using Kinds = std::unordered_map<std::string, int>;

  // Collects the kinds, as a whole model is traced.
  class Survey {
   public:
    // Tensors that `before` tells apart stay apart.
    explicit Survey(const Sketch* before) : before_(before) {}
    void see(const std::string& name, const Value& value);

    Kinds kinds;

   private:
    const Sketch* before_;
    std::map<std::vector<std::int64_t>, int> numbers_;
  };

  // The body must outlive it.
  Sketch(const Body& body, Kinds kinds);

  // Whether it is much smaller than the model.
  [[nodiscard]] bool pays() const { return 2 * nodes_.size() <= body_.nodes.size(); }

  // For inputs of these shapes. Nothing if two tensors of one kind now differ, or if a node fails.
  [[nodiscard]] std::optional<Graph> trace(const Arrays& inputs) const;

 private:
  // A node, and for each name that it reads, the one that stands for that.
  struct Kept {
    const Node* node = nullptr;
    std::vector<std::pair<std::string, std::string>> stand_ins = {};
  };
  class Builder;

  [[nodiscard]] std::optional<Graph> trace_or_throw(const Arrays& inputs) const;

  const Body& body_;
  Kinds kinds_;
  std::vector<std::size_t> like_input_;  // For each input, the first of its kind.
  Names constants_;
  std::vector<Kept> nodes_;
  std::vector<std::pair<std::string, std::string>> must_match_;
  Names outputs_;  // Of the model, that do not depend on the data.
};

}  // namespace lazuli::onnx
