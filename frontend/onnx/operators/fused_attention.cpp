// ONNX Runtime's `Attention`, which includes the projections, and `MultiHeadAttention`, which does
// not.
#include <cmath>

#include "frontend/onnx/operators/attention.hpp"
#include "frontend/onnx/operators/fused.hpp"
#include "frontend/onnx/operators/quantization.hpp"

namespace lazuli::onnx {
namespace {

// Each array is by head.
struct Heads {
  NDArray query, key, value;
  // How many keys precede the queries' own: a number, or an array if the cache has a fixed size.
  NDArrayOrScalar past = 0;
  bool has_unused_keys = false;
};

// Appends the keys and values to those of the past. With a `length`, that input says how much of
// the past is filled, and the caches keep their size.
void add_past(const Call& call, Heads& heads, const NDArray& keys, const NDArray& values,
              std::optional<int> length) {
  if (!length) {
    heads.past = keys.shape(2);
    heads.key = concatenate({keys, heads.key}, 2);
    heads.value = concatenate({values, heads.value}, 2);
    return;
  }
  if (!call.has(*length) || call[*length].size() != 1)
    fail("the input past_sequence_length must be one number");
  const NDArray filled = whole_numbers(reshape(call[*length], {}), "past_sequence_length");
  heads.past = filled;
  heads.has_unused_keys = true;
  heads.key = written_into(keys, heads.key, filled);
  heads.value = written_into(values, heads.value, filled);
}

// Whether each key is no padding, in a shape that broadcasts to the scores'.
NDArray unpadded(const NDArray& given, const Shape& scores) {
  const NDArray mask = whole_numbers(given, "mask");
  const std::int64_t batch = scores[0], queries = scores[2], keys = scores[3];
  const Shape shape = mask.shape();
  if (shape == Shape{batch, keys}) return expand_dims(mask, {1, 2}) > 0;
  if (shape == Shape{batch, queries, keys}) return expand_dims(mask, 1) > 0;
  // One column treats all keys alike, which changes no weight.
  if (shape == Shape{batch, 1} || shape == Shape{1, 1}) return ones({}, DType::Bool);
  const auto bounds = [&](std::int64_t first) {
    return on_axis(mask(Slice{first, first + batch}), 0, 4);
  };
  // The longest form adds offsets that only packed sequences need.
  if (shape == Shape{batch} || shape == Shape{3 * batch + 2}) return arange(keys) < bounds(0);
  if (shape == Shape{2 * batch}) return arange(keys) < bounds(0) && arange(keys) >= bounds(batch);
  fail("the mask ", shape, " must be ", Shape{batch, keys}, " or ", Shape{batch, queries, keys},
       ", or list where each sequence ends, and perhaps then where each starts");
}

// The result, and the scores. Padding only lowers a score, so a query that has nothing else still
// attends to it.
Arrays attend(const Call& call, const Heads& heads, int mask, int bias) {
  check_heads(heads.query, heads.key, heads.value);
  NDArray scores = scaled_scores(call, heads.query, heads.key);
  const std::int64_t queries = scores.shape(2), keys = scores.shape(3);
  if (call.has(bias)) {
    scores = scores + broadcast_to(shaped(call, bias, "attention_bias", {-1, -1, queries, keys}),
                                   scores.shape());
  }
  if (call.has(mask)) {
    const NDArray penalty = full({}, real_or(call, "mask_filter_value", -10000), scores.dtype());
    scores = scores + where(unpadded(call[mask], scores.shape()), 0, penalty);
  }
  if (call.flag("unidirectional") && queries > 1) {
    scores = hidden_unless(arange(keys) <= on_axis(arange(queries), 0, 2) + heads.past, scores);
  } else if (heads.has_unused_keys) {
    scores = hidden_unless(arange(keys) - queries < heads.past, scores);
  }
  const DType dtype = is_floating(call.dtype(0)) ? call.dtype(0) : heads.query.dtype();
  return {merge_heads(grouped_matmul(softmax(scores), heads.value).astype(dtype)),
          scores.astype(dtype)};
}

// `QAttention` multiplies integers, and has its inputs in another order.
template <bool IsQuantized>
Arrays projected_attention(Call& call) {
  enum : std::uint8_t { kInput, kWeights, kBias, kScale, kWeightScale, kZero = 6, kWeightZero };
  constexpr int kMask = IsQuantized ? 5 : 3, kPast = IsQuantized ? 8 : 4;
  constexpr int kScoreBias = kPast + 1, kPastLength = kPast + 2;
  if (call.flag("do_rotary"))
    fail("do_rotary is not supported; use RotaryEmbedding and MultiHeadAttention");
  const NDArray x = shaped(call, kInput, "input", {-1, -1, -1});
  const NDArray weights = shaped(call, kWeights, "weights", {x.shape(2), -1});
  const Shape sizes = call.integers("qkv_hidden_sizes", 3, weights.shape(1) / 3);
  NDArray projected =
      IsQuantized
          ? matmul(centred(call, kInput, kZero, 1), centred(call, kWeights, kWeightZero, 1)) *
                (per_line(call[kScale], 1) * per_line(call[kWeightScale], 1))
          : matmul(x, weights);
  if (call.has(kBias)) projected = projected + shaped(call, kBias, "bias", {weights.shape(1)});
  const Arrays parts = split_into(projected, sizes, 2);
  const std::int64_t count = call.integer("num_heads");
  Heads heads{split_heads(parts[0], count), split_heads(parts[1], count),
              split_heads(parts[2], count)};
  if ((call.has(kPast) || call.wants(1)) && sizes[1] != sizes[2])
    fail("with a past or a present, the keys and the values must be equally wide, not ", sizes);
  if (call.has(kPast)) {
    const NDArray past =
        shaped(call, kPast, "past", {2, x.shape(0), count, -1, heads.key.shape(3)});
    add_past(
        call, heads, past(0), past(1),
        call.flag("past_present_share_buffer") ? std::optional<int>(kPastLength) : std::nullopt);
  }
  const NDArray y = attend(call, heads, kMask, kScoreBias)[0];
  return call.wants(1) ? Arrays{y, stack({heads.key, heads.value})} : Arrays{y};
}

enum Input : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kBias,
  kMask,
  kScoreBias,
  kPastKey,
  kPastValue,
  kPastLength,
  kBeams
};

// From any of the forms in which `MultiHeadAttention` takes them, with the bias added.
Heads given_heads(const Call& call) {
  const std::int64_t count = call.integer("num_heads");
  // The axes are (batch, length, heads, parts, features).
  const auto part = [](const NDArray& packed, int i) {
    return swapaxes(packed(ellipsis, i, Slice{}), 1, 2);
  };
  Heads heads;
  bool keys_have_bias = false;
  if (!call.has(kKey)) {
    const NDArray packed = shaped(call, kQuery, "query", {-1, -1, count, 3, -1});
    heads = {part(packed, 0), part(packed, 1), part(packed, 2)};
  } else {
    heads.query = split_heads(shaped(call, kQuery, "query", {-1, -1, -1}), count);
    const std::int64_t batch = heads.query.shape(0);
    if (!call.has(kValue)) {
      const NDArray packed = shaped(call, kKey, "key", {batch, -1, count, 2, -1});
      heads.key = part(packed, 0);
      heads.value = part(packed, 1);
    } else if (call.shape(kKey).size() == 4) {  // The present of an earlier call.
      heads.key = shaped(call, kKey, "key", {batch, count, -1, -1});
      heads.value = shaped(call, kValue, "value", {batch, count, -1, -1});
      keys_have_bias = true;
    } else {
      heads.key = split_heads(shaped(call, kKey, "key", {batch, -1, -1}), count);
      heads.value = split_heads(shaped(call, kValue, "value", {batch, -1, -1}), count);
    }
  }
  if (!call.has(kBias)) return heads;
  const Shape sizes{count * heads.query.shape(3), count * heads.key.shape(3),
                    count * heads.value.shape(3)};
  const Arrays biases =
      split_into(shaped(call, kBias, "bias", {sizes[0] + sizes[1] + sizes[2]}), sizes, 0);
  // Before the heads move, so that it fuses into the product that gave them.
  const auto biased = [](const NDArray& x, const NDArray& bias) {
    return split_heads(merge_heads(x) + bias, x.shape(1));
  };
  heads.query = biased(heads.query, biases[0]);
  if (keys_have_bias) return heads;
  return {heads.query, biased(heads.key, biases[1]), biased(heads.value, biases[2])};
}

// In a beam search, each key of the past may lie in the cache of another beam.
Heads from_beams(const Call& call, Heads heads) {
  const std::int64_t batch = heads.key.shape(0), keys = heads.key.shape(2);
  const NDArray sources = shaped(call, kBeams, "cache_indirection", {-1, -1, keys});
  const std::int64_t beams = sources.shape(1);
  if (sources.shape(0) * beams != batch)
    fail("the cache_indirection ", sources.shape(), " does not fit a batch of ", batch);
  const NDArray beam = where(arange(keys) < heads.past, sources, on_axis(arange(beams), 1, 3));
  for (NDArray* x : {&heads.key, &heads.value}) {
    const Shape shape{sources.shape(0), beams, x->shape(1), keys, x->shape(3)};
    *x = reshape(take_along_axis(reshape(*x, shape), expand_dims(beam, {2, 4}), 1), x->shape());
  }
  return heads;
}

Arrays multi_head_attention(Call& call) {
  Heads heads = given_heads(call);
  if (call.has(kPastKey) || call.has(kPastValue)) {
    const auto past = [&](Input input, std::string_view name, const NDArray& x) {
      return shaped(call, input, name, {x.shape(0), x.shape(1), -1, x.shape(3)});
    };
    add_past(call, heads, past(kPastKey, "past_key", heads.key),
             past(kPastValue, "past_value", heads.value),
             call.has(kPastLength) ? std::optional<int>(kPastLength) : std::nullopt);
  }
  const bool has_beams = call.has(kBeams) && call.has(kPastKey);
  const Arrays results =
      attend(call, has_beams ? from_beams(call, heads) : heads, kMask, kScoreBias);
  return {results[0], heads.key, heads.value, results[1]};
}

}  // namespace

NDArray scaled_scores(const Call& call, const NDArray& query, const NDArray& key) {
  const double scale = real_or(call, "scale", 0);
  return grouped_matmul(query, swapaxes(key, 2, 3)) *
         (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(query.shape(3))));
}

NDArray written_into(const NDArray& cache, const NDArray& x, const NDArray& starts) {
  // A negative index would count from the end.
  const NDArray first = on_axis(where(starts < 0, cache.shape(2), starts), 0, 4);
  const NDArray places = first + on_axis(arange(x.shape(2)), 2, 4);
  return scatter(cache, places, x, 2);
}

Family fused_attention_operators() {
  return {
      {"com.microsoft.Attention", projected_attention<false>,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
       "rotary_embedding_dim scale unidirectional"},
      {"com.microsoft.GroupQueryAttention", grouped_query_attention,
       "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
       "smooth_softmax softcap"},
      {"com.microsoft.MultiHeadAttention", multi_head_attention,
       "mask_filter_value num_heads scale unidirectional"},
      {"com.microsoft.QAttention", projected_attention<true>,
       "do_rotary mask_filter_value num_heads qkv_hidden_sizes scale unidirectional"},
      {"com.microsoft.RotaryEmbedding", rotary_embedding,
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
  };
}

}  // namespace lazuli::onnx
