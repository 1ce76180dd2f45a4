// ONNX Runtime's operators that stand for a few of the standard's.
#include "frontend/onnx/operators/fused.hpp"
#include "frontend/onnx/operators/quantization.hpp"

namespace lazuli::onnx {
namespace {

constexpr double kEpsilon = 1e-12;

std::int64_t last_size(const NDArray& x) {
  if (x.ndim() == 0) fail("the input must have at least one axis");
  return x.shape(-1);
}

NDArray plus_bias(const Call& call, const NDArray& x, int input) {
  return call.has(input) ? x + shaped(call, input, "bias", {last_size(x)}) : x;
}

// The bias is added in the input's type, as the `Add` that it stands for would add it.
NDArray bias_gelu(Call& call) {
  return gelu(call[0] + shaped(call, 1, "bias", {last_size(call[0])}));
}

NDArray fast_gelu(Call& call) {
  return tanh_gelu(widened(plus_bias(call, call[0], 1))).astype(call.dtype(0));
}

NDArray quick_gelu(Call& call) {
  const double alpha = real_or(call, "alpha", 1.702);
  if (alpha == 1) return silu(call[0]);
  const NDArray x = widened(call[0]);
  return (x * sigmoid(x * alpha)).astype(call.dtype(0));
}

// The activation that the call names. `numbers` are its attributes, in the standard's order.
NDArray activated(const Call& call, const NDArray& y, const Reals& numbers) {
  if (!call.has("activation")) return y;
  const std::string name = call.text("activation");
  const auto number = [&](std::size_t i) {
    if (i >= numbers.size())
      fail("the activation ", name, " needs more parameters than the ", numbers.size(), " given");
    return numbers[i];
  };
  if (name == "Relu") return relu(y);
  if (name == "Sigmoid") return sigmoid(y);
  if (name == "Tanh") return tanh(y);
  if (name == "Clip") return clip(y, number(0), number(1));
  if (name == "LeakyRelu") return leaky_relu(y, number(0));
  if (name == "ThresholdedRelu") return where(y > number(0), y, 0);
  const NDArray x = widened(y);
  const auto rounded = [&](const NDArray& wide) { return wide.astype(y.dtype()); };
  if (name == "Elu") return rounded(elu(x, number(0)));
  if (name == "HardSigmoid") return rounded(hard_sigmoid(x, number(0), number(1)));
  if (name == "ParametricSoftplus") return rounded(number(0) * logaddexp(x * number(1), 0));
  if (name == "ScaledTanh") return rounded(number(0) * tanh(x * number(1)));
  if (name == "Selu") return rounded(number(1) * elu(x, number(0)));
  if (name == "Softplus") return rounded(logaddexp(x, 0));
  if (name == "Softsign") return rounded(x / (1 + abs(x)));
  fail("the activation \"", name, "\" is not supported");
}

NDArray fused_convolution(Call& call) {
  NDArray y = convolved(call, call[0], call[1]);
  if (call.has(2)) y = y + on_axis(shaped(call, 2, "B", {y.shape(1)}), 1, y.ndim());
  if (call.has(3)) y = y + shaped(call, 3, "Z", y.shape());
  return activated(
      call, y,
      call.has("activation_params") ? call.attribute<Reals>("activation_params") : Reals());
}

NDArray fused_general_product(Call& call) {
  Reals numbers;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) numbers.push_back(call.real(name));
  }
  return activated(call, general_product(call), numbers);
}

NDArray fused_matmul(Call& call) {
  const double alpha = real_or(call, "alpha", 1);
  const auto operand = [&](int input, std::string_view swaps, std::string_view moves_rows) {
    NDArray x = alpha == 1 ? call[input] : widened(call[input]);
    const int rank = x.ndim();
    if (call.flag(moves_rows)) {
      if (rank < 3 || call.shape(0).size() != call.shape(1).size()) {
        fail(moves_rows, " needs inputs of one rank, at least 3, not ", call.shape(0), " and ",
             call.shape(1));
      }
      // The rows come first, before the axes of the batch.
      x = transpose(x, ir::joined({ir::counting(1, rank - 1), {0, rank - 1}}));
    }
    return call.flag(swaps) && rank > 1 ? swapaxes(x, -1, -2) : x;
  };
  const NDArray y =
      matmul(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB"));
  return alpha == 1 ? y : (y * alpha).astype(call.dtype(0));
}

// The input, plus the skip connection and the bias. Sequences may share one skip.
NDArray skip_sum(const Call& call, int bias) {
  const NDArray x = call[0], skip = call[1];
  const Shape shape = x.shape();
  if (x.ndim() != 2 && x.ndim() != 3) fail("the input ", shape, " must have two or three axes");
  const Shape sequence = ir::part(shape, shape.size() - 2, shape.size());
  if (skip.shape() != shape && skip.shape() != sequence &&
      skip.shape() != ir::joined({{1}, sequence})) {
    fail("the skip ", skip.shape(), " must have the shape of the input ", shape,
         ", or of one of its sequences");
  }
  return reshape(plus_bias(call, x + skip, bias), shape);
}

// The results of both are the norm, the mean, the inverse of the deviation, and the sum.
Arrays skip_layer_norm(Call& call) {
  const NDArray total = skip_sum(call, 4), x = widened(total);
  const double epsilon = real_or(call, "epsilon", kEpsilon);
  const Shape features{x.shape(-1)};
  const NDArray y =
      layer_norm(x, shaped(call, 2, "gamma", features),
                 call.has(3) ? NDArrayOrScalar(shaped(call, 3, "beta", features)) : 0, epsilon);
  return {y.astype(total.dtype()), mean(x, -1, keepdims).astype(DType::Float32),
          rsqrt(var(x, -1, keepdims) + epsilon).astype(DType::Float32), total};
}

Arrays skip_rms_norm(Call& call) {
  const NDArray total = skip_sum(call, 3), x = widened(total);
  const double epsilon = real_or(call, "epsilon", kEpsilon);
  const NDArray y = rms_norm(x, shaped(call, 2, "gamma", {x.shape(-1)}), epsilon);
  const NDArray inverse = rsqrt(mean(square(x), -1, keepdims) + epsilon).astype(DType::Float32);
  return {y.astype(total.dtype()), zeros(inverse.shape(), DType::Float32), inverse, total};
}

// The results are the norm of the summed embeddings, the length of each sequence, and the sum.
// In the quantised form, the five weights have their scales after the mask, and then their zero
// points.
template <bool IsQuantized>
Arrays embed_layer_norm(Call& call) {
  enum : std::uint8_t {
    kIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kGamma,
    kBeta,
    kMask,
    kPositionIds
  };
  const NDArray ids = shaped(call, kIds, "input_ids", {-1, -1});
  const NDArray words = shaped(call, kWords, "word_embedding", {-1, -1});
  const std::int64_t batch = ids.shape(0), length = ids.shape(1), features = words.shape(1);
  const NDArray positions = shaped(call, kPositions, "position_embedding", {-1, features});
  const auto real = [&](const NDArray& part, int weight) {
    if (!IsQuantized) return part;
    const int scale = kMask + 1 + weight - kWords, zero = scale + kMask - kWords;
    return (part.astype(DType::Int32) - per_line(call[zero], 1)) * per_line(call[scale], 1);
  };
  const NDArray rows = real(take(words, ids, 0), kWords);
  NDArray total = widened(rows);
  if (!IsQuantized && call.has(kPositionIds)) {
    const NDArray places = shaped(call, kPositionIds, "position_ids", {-1, length});
    total = total + broadcast_to(take(positions, places, 0), total.shape());
  } else {
    if (length > positions.shape(0))
      fail("the model has ", positions.shape(0), " positions, and is given ", length, " tokens");
    total = total + real(positions(Slice{.stop = length}), kPositions);
  }
  if (call.has(kSegmentIds) || call.has(kSegments)) {
    total = total + real(take(shaped(call, kSegments, "segment_embedding", {-1, features}),
                              shaped(call, kSegmentIds, "segment_ids", ids.shape()), 0),
                         kSegments);
  }
  const NDArray y = layer_norm(total, real(shaped(call, kGamma, "gamma", {features}), kGamma),
                               real(shaped(call, kBeta, "beta", {features}), kBeta),
                               real_or(call, "epsilon", kEpsilon));
  const NDArray lengths =
      call.has(kMask) ? sum(shaped(call, kMask, "mask", ids.shape()) == 1, 1).astype(DType::Int32)
                      : zeros({batch}, DType::Int32);
  return {y.astype(rows.dtype()), lengths, total.astype(rows.dtype())};
}

}  // namespace

Family fused_layer_operators() {
  return {
      {"com.microsoft.BiasGelu", bias_gelu},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm<false>, "epsilon mask_index_type"},
      {"com.microsoft.FastGelu", fast_gelu},
      {"com.microsoft.FusedConv", fused_convolution,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"com.microsoft.FusedGemm", fused_general_product,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
      {"com.microsoft.FusedMatMul", fused_matmul, "alpha transA transB transBatchA transBatchB"},
      {"com.microsoft.Gelu", [](Call& call) { return gelu(call[0]); }},
      {"com.microsoft.QEmbedLayerNormalization", embed_layer_norm<true>, "epsilon mask_index_type"},
      {"com.microsoft.QuickGelu", quick_gelu, "alpha"},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm, "epsilon"},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm, "epsilon"},
      {"com.microsoft.TransposeMatMul", fused_matmul, "alpha transA transB"},
  };
}

}  // namespace lazuli::onnx
