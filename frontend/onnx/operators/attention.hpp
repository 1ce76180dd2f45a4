// What the standard's `Attention` and ONNX Runtime's forms of it share. An array "by head" has the
// axes (batch, heads, length, features).
#pragma once

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

// From (batch, length, heads * features), and back.
NDArray split_heads(const NDArray& x, std::int64_t heads);
NDArray merge_heads(const NDArray& x);

// Throws unless groups of the query's heads can attend to these keys and values.
void check_heads(const NDArray& query, const NDArray& key, const NDArray& value);

// `a @ b`, where neighbouring heads of `a` share one of `b`. Half precision gives float32.
NDArray grouped_matmul(const NDArray& a, const NDArray& b);

// The scores, with minus infinity for each key that is not seen.
NDArray hidden_unless(const NDArray& is_seen, const NDArray& scores);

// The rest serves only ONNX Runtime's operators.

// `query @ key^T`, times the call's scale. No scale, or 0, means `1 / sqrt(features)`.
NDArray scaled_scores(const Call& call, const NDArray& query, const NDArray& key);

// The cache with `x` written into it, from a start that each sequence of the batch may have for
// itself. The kernels check that it fits.
NDArray written_into(const NDArray& cache, const NDArray& x, const NDArray& starts);

// In grouped_attention.cpp.
Arrays grouped_query_attention(Call& call);
NDArray rotary_embedding(Call& call);

}  // namespace lazuli::onnx
