// `Attention`, with the standard's errata, which the function body in libonnx lacks: a query that
// sees no key gives zeros, and the causal mask of a partly filled cache ends at its last key.
#include "frontend/onnx/operators/attention.hpp"

#include <cmath>

namespace lazuli::onnx {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kFilled };

// An input as (batch, heads, length, features).
NDArray by_head(const Call& call, Input input, std::string_view attribute) {
  NDArray x = call[input];
  if (x.ndim() == 4) return x;
  if (x.ndim() != 3) fail("the input ", x.shape(), " must have three or four axes");
  return split_heads(x, call.integer(attribute));
}

NDArray after_past(const Call& call, Input input, Input past) {
  const NDArray x = by_head(call, input, "kv_num_heads");
  return call.has(past) ? concatenate({call[past], x}, 2) : x;
}

// A mask that is too short hides the keys past its end. In opset 23, one column is broadcast.
NDArray with_mask(const Call& call, const NDArray& scores) {
  const bool selects = call.dtype(kMask) == DType::Bool;
  NDArray mask = selects ? call[kMask] : call[kMask].astype(scores.dtype());
  const std::int64_t keys = scores.shape(3), given = mask.ndim() > 0 ? mask.shape(-1) : keys;
  if (given < keys && (given != 1 || call.opset() >= 24))
    mask = pad(mask, Widths{{0, keys - given}}, full({}, selects ? 0 : -HUGE_VAL, mask.dtype()));
  mask = broadcast_to(mask, scores.shape());
  return selects ? hidden_unless(mask, scores) : hidden_unless(mask != -HUGE_VAL, scores + mask);
}

// The scores, with minus infinity for each key that its query does not see.
NDArray masked(const Call& call, NDArray scores) {
  if (call.has(kMask)) scores = with_mask(call, scores);
  const std::int64_t queries = scores.shape(2);
  const NDArray keys = arange(scores.shape(3));
  // The position of each query among the keys.
  NDArray positions = on_axis(arange(queries), 2, 4);
  if (call.has(kPastKey)) positions = positions + call.shape(kPastKey)[2];
  if (call.has(kFilled)) {
    const NDArray filled = broadcast_to(on_axis(call[kFilled], 0, 4), {scores.shape(0), 1, 1, 1});
    if (!call.has(kPastKey)) positions = positions + (filled - queries);
    scores = hidden_unless(keys < filled, scores);
  }
  return call.flag("is_causal") ? hidden_unless(keys <= positions, scores) : scores;
}

// Where every score is minus infinity, every weight is 0.
NDArray softmax_or_zeros(const NDArray& scores) {
  if (scores.size() == 0) return scores;
  const NDArray largest = stop_gradient(max(scores, -1, keepdims));
  const NDArray weights = exp(scores - where(largest == -HUGE_VAL, 0, largest));
  const NDArray total = sum(weights, -1, keepdims);
  return weights * reciprocal(where(total == 0, 1, total));
}

Arrays attend(Call& call) {
  if (call.has(kPastKey) != call.has(kPastValue)) fail("it needs both past_key and past_value");
  const NDArray query = by_head(call, kQuery, "q_num_heads");
  const NDArray key = after_past(call, kKey, kPastKey);
  const NDArray value = after_past(call, kValue, kPastValue);
  check_heads(query, key, value);
  const std::int64_t mode = call.integer("qk_matmul_output_mode");
  if (mode < 0 || mode > 3) fail("qk_matmul_output_mode must be from 0 to 3, not ", mode);
  const double scale =
      call.has("scale") ? call.real("scale") : 1 / std::sqrt(static_cast<double>(query.shape(3)));
  const double cap = call.real("softcap");
  // The softmax has at least the precision that the model asks for.
  const bool is_double = call.has("softmax_precision") &&
                         dtype_from_onnx(call.integer("softmax_precision")) == DType::Float64;

  const NDArray products = grouped_matmul(query, swapaxes(key, 2, 3)) * scale;
  const NDArray capped = cap > 0 ? cap * tanh(products / cap) : products;
  const NDArray scores = masked(call, capped);
  const NDArray weights =
      softmax_or_zeros(is_double ? scores.astype(DType::Float64) : scores).astype(scores.dtype());
  NDArray y = grouped_matmul(weights, value).astype(query.dtype());
  if (call.shape(kQuery).size() == 3) y = merge_heads(y);
  const Arrays stages{products, capped, scores, weights};
  return {y, key, value, stages[mode].astype(query.dtype())};
}

}  // namespace

NDArray split_heads(const NDArray& x, std::int64_t heads) {
  if (heads < 1 || x.shape(2) % heads != 0)
    fail("the features of ", x.shape(), " do not fall into ", heads, " heads");
  return swapaxes(reshape(x, {x.shape(0), x.shape(1), heads, x.shape(2) / heads}), 1, 2);
}

NDArray merge_heads(const NDArray& x) {
  return reshape(swapaxes(x, 1, 2), {x.shape(0), x.shape(2), x.shape(1) * x.shape(3)});
}

void check_heads(const NDArray& query, const NDArray& key, const NDArray& value) {
  if (key.shape(1) < 1 || query.shape(1) % key.shape(1) != 0 || query.shape(3) != key.shape(3) ||
      ir::part(key.shape(), 0, 3) != ir::part(value.shape(), 0, 3)) {
    fail("by head, the query ", query.shape(), ", key ", key.shape(), " and value ", value.shape(),
         " do not fit each other");
  }
}

// The heads of a group are more rows of one matrix.
NDArray grouped_matmul(const NDArray& a, const NDArray& b) {
  const std::int64_t rows = a.shape(1) / b.shape(1) * a.shape(2);
  return reshape(
      matmul(reshape(widened(a), {a.shape(0), b.shape(1), rows, a.shape(3)}), widened(b)),
      {a.shape(0), a.shape(1), a.shape(2), b.shape(3)});
}

NDArray hidden_unless(const NDArray& is_seen, const NDArray& scores) {
  return where(is_seen, scores, -HUGE_VAL);
}

Family attention_operators() {
  return {
      {"Attention", attend,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
  };
}

}  // namespace lazuli::onnx
