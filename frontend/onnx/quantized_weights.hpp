// What loading does, once, so that quantised weights stay narrow and products multiply integers.
#pragma once

#include <set>

#include "frontend/onnx/program.hpp"

namespace lazuli::onnx {

// Where a node gathers from a table that one scale dequantises, it gathers the integers instead.
void gather_before_dequantizing(Body& body);

// The names that nothing reads but products which would take them as integers.
std::set<std::string> names_of_weights(const Body& body);

// Whether most of what the graph reads is bytes, which it only widens and scales.
bool dequantizes(const Graph& work);

// Drops zero points that are all zero, and unpacks those that share bytes.
void simplify_zero_points(Body& body);

}  // namespace lazuli::onnx
