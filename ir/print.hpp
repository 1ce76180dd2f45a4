// Graphs as text, which docs/ir.md describes.
#pragma once

#include <span>
#include <string>

#include "ir/module.hpp"

namespace lazuli::ir {

class Printer {
 public:
  // Without `parameters`, an input is known by its number.
  explicit Printer(const Graph& graph, std::span<const Parameter> parameters = {})
      : graph_(graph), parameters_(parameters) {}

  // "%4", or "%x" for a parameter.
  [[nodiscard]] std::string name(ValueId id) const;
  // "%4 = sum %3 axes=[1]". For people, a constant operand can be shown as its number.
  [[nodiscard]] std::string definition(ValueId id, bool shows_constants) const;
  // The same for people, with " : float32[2]".
  [[nodiscard]] std::string summary(ValueId id) const;
  // "add %2", for each of a matmul's post-ops.
  [[nodiscard]] std::vector<std::string> post_ops(ValueId id, bool shows_constants) const;
  // " %1, %2".
  [[nodiscard]] std::string operands(std::span<const ValueId> ids, bool shows_constants) const;
  // The whole file.
  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] std::string lines(const std::string& indent) const;
  [[nodiscard]] const Parameter* parameter(ValueId id) const;

  const Graph& graph_;
  std::span<const Parameter> parameters_;
};

// Such as "float32[2,3]".
std::string print_type(const Node& node);

// Whether a name can have this character without being quoted.
bool is_word_character(char c);

// The first few different ops of a list, as "max_sub_exp", for symbols and traces.
std::string name_after_ops(std::span<const Op> ops);
std::string kernel_name(const Graph& graph, const std::vector<ValueId>& roots);

}  // namespace lazuli::ir
