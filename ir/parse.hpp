// IR text, which docs/ir.md describes, back to a graph.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ir/module.hpp"

namespace lazuli::ir {

struct ParseOptions {
  // For errors, and as the source line of each op that names none. Empty if the text is no file's.
  std::string file;
  // Called for each stored tensor with its node. Returns what is wrong, if it cannot be had.
  std::function<std::optional<std::string>(const std::string& name, const Node& node)> find_tensor =
      {};
};

// The graph has passed the verifier. Throws an Error with the file, line, column and a caret.
Module parse(std::string_view text, const ParseOptions& options = {});

}  // namespace lazuli::ir
