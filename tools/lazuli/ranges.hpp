// `--dim NAME=FIRST:LAST`: a model at each of many sizes.
#pragma once

#include "commands.hpp"

namespace cli {

// Takes NAME=SIZE, or NAME=FIRST:LAST. Throws std::invalid_argument for anything else, and for
// ranges of different lengths.
void add_dimension(Options& options, const std::string& text);

// The options for each step of the ranges, which move together. Empty if there is no range.
std::vector<Options> steps_of(const Options& options);

}  // namespace cli
