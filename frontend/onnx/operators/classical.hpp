// What the linear models and the trees of the domain ai.onnx.ml share.
#pragma once

#include "frontend/onnx/operators/float_array.hpp"

namespace lazuli::onnx {

// The first input as rows of features: float64 if it is that, and otherwise float32.
NDArray features_of(const Call& call);
// A list of floats, from the attribute or from its form as a tensor. Empty if there is neither.
Reals floats_of(const Call& call, const std::string& name);
// Rows of scores after the node's `post_transform`, in float32.
NDArray final_scores(const Call& call, const NDArray& scores);
// The label of the largest score in each row, from the attribute of this name.
NDArray best_labels(const Call& call, std::string_view name, const NDArray& scores);

}  // namespace lazuli::onnx
