// ONNX Runtime's `GroupQueryAttention` and `RotaryEmbedding`, of which its decoders are made.
//
// The lengths that a decoder is given change with every token. They are used only as arrays, so no
// plan is specialised to them.
#include "frontend/onnx/operators/attention.hpp"
#include "frontend/onnx/operators/fused.hpp"

namespace lazuli::onnx {
namespace {

// Turns pairs of features by angles that depend on each token's position.
class Rotation {
 public:
  // `tables` is the input cos_cache, which sin_cache follows. The positions are (batch, length),
  // or one row for all sequences.
  Rotation(const Call& call, int tables, const NDArray& positions, std::int64_t pairs,
           bool is_interleaved)
      : pairs_(pairs), axis_(is_interleaved ? -1 : -2) {
    const NDArray cosines = shaped(call, tables, "cos_cache", {-1, -1});
    const NDArray sines = shaped(call, tables + 1, "sin_cache", cosines.shape());
    if (pairs > cosines.shape(1))
      fail("the cos_cache ", cosines.shape(), " must have a column for each of ", pairs, " pairs");
    // A negative index would count from the end.
    const NDArray rows = where(positions < 0, cosines.shape(0), positions);
    const auto look_up = [&](const NDArray& table) {
      // ONNX Runtime finds each row right after the last, even in a table that is wider.
      const NDArray used = reshape(table, {table.size()})(Slice{.stop = table.shape(0) * pairs});
      const NDArray angles = take(reshape(used, {table.shape(0), pairs}), rows, 0);
      return expand_dims(expand_dims(widened(angles), 2), axis_);
    };
    const NDArray signs = 2 * arange(2) - 1;
    cosines_ = look_up(cosines);
    sines_ = look_up(sines) * (is_interleaved ? signs : expand_dims(signs, 1));
  }

  // `x` is by head. The features after the pairs stay as they are.
  NDArray operator()(const NDArray& x) const {
    if (2 * pairs_ > x.shape(3))
      fail("heads of ", x.shape(3), " features are too narrow to rotate ", 2 * pairs_, " of them");
    const Arrays parts = split_at(swapaxes(x, 1, 2), {2 * pairs_}, 3);
    const NDArray paired =
        reshape(widened(parts[0]), ir::joined({ir::part(parts[0].shape(), 0, 3),
                                               axis_ == -1 ? Shape{pairs_, 2} : Shape{2, pairs_}}));
    const NDArray turned =
        reshape(paired * cosines_ + flip(paired, axis_) * sines_, parts[0].shape())
            .astype(x.dtype());
    return swapaxes(2 * pairs_ == x.shape(3) ? turned : concatenate({turned, parts[1]}, 3), 1, 2);
  }

 private:
  std::int64_t pairs_;
  std::int64_t axis_;  // Along which the two features of a pair lie.
  NDArray cosines_, sines_;
};

enum Input : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,
  kTotal,
  kCosines,
  kSines,
  kPositions,
  kScoreBias,
  kSink
};

// The query, the key and the value by head. The first input may hold all three.
Arrays given_heads(const Call& call) {
  const std::int64_t heads = call.integer("num_heads"), shared = call.integer("kv_num_heads");
  if (heads < 1 || heads > INT32_MAX || shared < 1 || heads % shared != 0)
    fail("the ", heads, " heads of the query do not fall into ", shared, " equal groups");
  const NDArray query = shaped(call, kQuery, "query", {-1, -1, -1});
  if (!call.has(kKey) && !call.has(kValue))
    return split_at(split_heads(query, heads + 2 * shared), {heads, heads + shared}, 1);
  const NDArray by_head = split_heads(query, heads);
  const Shape shape{query.shape(0), query.shape(1), shared * by_head.shape(3)};
  return {by_head, split_heads(shaped(call, kKey, "key", shape), shared),
          split_heads(shaped(call, kValue, "value", shape), shared)};
}

// Where the new keys and values go in the caches.
class Placement {
 public:
  Placement(const Call& call, std::int64_t batch, std::int64_t length) {
    if (call.has(kPastKey)) past_ = shaped(call, kPastKey, "past_key", {-1, -1, -1, -1}).shape(2);
    if (!call.has(kLastKeys) || call[kLastKeys].size() != batch)
      fail("the input seqlens_k must have one number for each of the ", batch, " sequences");
    if (!call.has(kTotal) || call[kTotal].size() != 1)
      fail("the input total_sequence_length must be one number");
    // Exporters take the total from the shape of the mask, so reading it costs nothing.
    total_ = call.value(kTotal).stage == Stage::Run ? past_ + length : call.integer(kTotal);
    if (total_ < length || total_ > past_ + length) {
      fail("with ", past_, " past keys and ", length, " new ones, total_sequence_length cannot be ",
           total_);
    }
    // A prompt starts at 0, and may be padded at its end.
    const NDArray last = whole_numbers(reshape(call[kLastKeys], {batch}), "seqlens_k");
    starts_ = maximum(last + 1 - length, 0);
    appends_ = total_ == past_ + length && (batch == 1 || past_ == 0);
    // Looking the starts up makes the kernels check them.
    starts_ = appends_ ? take(full({1}, past_), abs(starts_ - past_), 0)
                       : take(arange(total_ - length + 1), starts_, 0);
  }

  // How many keys the longest sequence has.
  [[nodiscard]] std::int64_t total() const { return total_; }
  // For each sequence, how many keys precede the new ones.
  [[nodiscard]] const NDArray& starts() const { return starts_; }

  // A cache that only grows at its end does so in place. Any other is copied, and has zeros after
  // each sequence.
  [[nodiscard]] NDArray present(const Call& call, Input input, const NDArray& x) const {
    if (!call.has(kPastKey) && !call.has(kPastValue)) return x;
    const NDArray past = shaped(call, input, input == kPastKey ? "past_key" : "past_value",
                                {x.shape(0), x.shape(1), past_, x.shape(3)});
    if (appends_) return concatenate({past, x}, 2);
    const NDArray kept = where(on_axis(arange(past_), 2, 4) < on_axis(starts_, 0, 4), past, 0);
    const Widths room{{0, std::max<std::int64_t>(total_ - past_, 0)}, {0, 0}};
    return written_into(pad(kept, room), x, starts_);
  }

 private:
  std::int64_t past_ = 0;
  std::int64_t total_ = 0;
  bool appends_ = false;
  NDArray starts_;
};

// For a prompt, only the first position counts, and the others follow it.
NDArray given_positions(const Call& call, std::int64_t batch, std::int64_t length,
                        std::int64_t total) {
  NDArray given =
      whole_numbers(shaped(call, kPositions, "position_ids", {batch, length}), "position_ids");
  if (total > length || given.size() == 0) return given;
  return given(0, 0) + expand_dims(arange(length), 0);
}

// A sink is one more score for each head, which has no value.
NDArray softmax_with_sink(const Call& call, const NDArray& scores) {
  if (scores.size() == 0 || (!call.has(kSink) && call.integer_or("smooth_softmax", 0) != 1))
    return softmax(scores);
  const NDArray sink =
      call.has(kSink) ? on_axis(widened(shaped(call, kSink, "head_sink", {scores.shape(1)})), 1, 4)
                      : zeros({}, scores.dtype());
  const NDArray largest = stop_gradient(maximum(max(scores, -1, keepdims), sink));
  const NDArray weights = exp(scores - largest);
  return weights * reciprocal(sum(weights, -1, keepdims) + exp(sink - largest));
}

}  // namespace

Arrays grouped_query_attention(Call& call) {
  const Arrays given = given_heads(call);
  const std::int64_t batch = given[0].shape(0), length = given[0].shape(2);
  const Placement placement(call, batch, length);
  const std::int64_t total = placement.total();
  const NDArray places = expand_dims(placement.starts(), 1) + arange(length);

  std::optional<Rotation> rotation;
  if (call.flag("do_rotary")) {
    rotation.emplace(
        call, kCosines, call.has(kPositions) ? given_positions(call, batch, length, total) : places,
        shaped(call, kCosines, "cos_cache", {-1, -1}).shape(1), call.flag("rotary_interleaved"));
  }
  const auto rotated = [&](const NDArray& x) { return rotation ? (*rotation)(x) : x; };
  const NDArray keys = placement.present(call, kPastKey, rotated(given[1]));
  const NDArray values = placement.present(call, kPastValue, given[2]);
  const auto filled = [&](const NDArray& cache) {
    return cache.shape(2) == total ? cache : cache(ellipsis, Slice{.stop = total}, Slice{});
  };

  NDArray scores = scaled_scores(call, rotated(given[0]), filled(keys));
  if (const double cap = real_or(call, "softcap", 0); cap > 0) scores = cap * tanh(scores / cap);
  if (call.has(kScoreBias)) {
    const NDArray bias = shaped(call, kScoreBias, "attention_bias", {-1, -1, length, -1});
    scores = scores + broadcast_to(bias(ellipsis, Slice{.stop = total}), scores.shape());
  }
  const NDArray distance = expand_dims(places, {1, 3}) - arange(total);
  const std::int64_t window = call.integer_or("local_window_size", -1);
  if (window == 0) fail("local_window_size must be positive, or -1 for no window");
  const NDArray is_seen = window > 0 ? distance >= 0 && distance < window : distance >= 0;
  const NDArray weights = softmax_with_sink(call, hidden_unless(is_seen, scores));

  const DType dtype = call.dtype(kQuery);
  Arrays results{merge_heads(grouped_matmul(weights, filled(values)).astype(dtype)), keys, values};
  const std::int64_t stage = call.integer_or("qk_output", 0);
  if (stage < 0 || stage > 2) fail("qk_output must be from 0 to 2, not ", stage);
  if (stage > 0)
    results.push_back((stage == 1 ? where(is_seen, scores, 0) : weights).astype(dtype));
  return results;
}

NDArray rotary_embedding(Call& call) {
  const bool is_by_head = call.shape(0).size() == 4;
  const std::int64_t columns = shaped(call, 2, "cos_cache", {-1, -1}).shape(1);
  const std::int64_t rotated = call.integer_or("rotary_embedding_dim", 0);
  if (rotated < 0 || rotated % 2 != 0 || (rotated == 0 && columns == 0))
    fail("the number of features to rotate must be positive and even, not ", rotated);
  NDArray x = is_by_head ? call[0] : shaped(call, 0, "input", {-1, -1, -1});
  if (!is_by_head) {
    const std::int64_t heads = call.integer_or("num_heads", 0);
    if (heads == 0 && rotated > 0) fail("with rotary_embedding_dim, it needs num_heads too");
    if (heads == 0 && x.shape(2) % (2 * columns) != 0)
      fail("the features of ", x.shape(), " do not fall into heads of ", 2 * columns);
    x = split_heads(x, heads != 0 ? heads : x.shape(2) / (2 * columns));
  }
  if (rotated == 0 && x.shape(3) != 2 * columns) {
    fail("heads of ", x.shape(3), " features need tables of half as many columns, not ", columns,
         ", unless rotary_embedding_dim says how many to rotate");
  }
  // One number is the position of the first token.
  const std::int64_t length = x.shape(2);
  const NDArray positions =
      call[1].size() == 1 && call[1].ndim() < 2
          ? reshape(call[1], {1, 1}) + arange(length).astype(call.dtype(1))
          : broadcast_to(shaped(call, 1, "position_ids", {-1, length}), {x.shape(0), length});
  const Rotation rotation(call, 2, whole_numbers(positions, "position_ids"),
                          rotated > 0 ? rotated / 2 : columns, call.flag("interleaved"));
  return is_by_head ? rotation(x) : merge_heads(rotation(x));
}

}  // namespace lazuli::onnx
