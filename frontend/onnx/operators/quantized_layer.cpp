// ONNX Runtime's operators on tensors with a scale and a zero point. Most dequantise their inputs,
// run an operator of the standard, and quantise its result.
#include "frontend/onnx/operators/fused.hpp"
#include "frontend/onnx/operators/quantization.hpp"

namespace lazuli::onnx {
namespace {

// The scale and the zero point follow the input.
NDArray real_input(const Call& call, int input) {
  return centred(call, input, input + 2, 1) * per_line(call[input + 1], 1);
}

// The zero point follows the scale. Without one, the result has the type of `like`.
NDArray quantized(const Call& call, const NDArray& y, int scale, int like = 0) {
  return rounded_to(y / per_line(call[scale], 1), call.has(scale + 1)
                                                      ? per_line(call[scale + 1], 1)
                                                      : zeros({}, call.dtype(like)));
}

template <NDArray (*Function)(const NDArrayOrScalar&, const NDArrayOrScalar&)>
NDArray of_two(Call& call) {
  return quantized(call, Function(real_input(call, 0), real_input(call, 3)), 6);
}

// Runs a function of images on one whose channels may be last.
NDArray on_image(const NDArray& x, bool has_channels_last, const auto& function) {
  if (!has_channels_last) return function(x);
  std::vector<int> channels_first{0, x.ndim() - 1}, channels_last{0};
  for (int axis = 1; axis + 1 < x.ndim(); ++axis) {
    channels_first.push_back(axis);
    channels_last.push_back(axis + 1);
  }
  channels_last.push_back(1);
  return transpose(function(transpose(x, channels_first)), channels_last);
}

NDArray pooled(Call& call, std::string_view op) {
  const auto pool = [&](const NDArray& x) { return call.run_as(op, {x})[0]; };
  return quantized(call, on_image(real_input(call, 0), call.flag("channels_last"), pool), 3);
}

NDArray joined_inputs(Call& call) {
  Arrays pieces;
  for (int input = 2; input < call.input_count(); input += 3)
    pieces.push_back(quantized(call, real_input(call, input), 0, 2));
  return concatenate(pieces, call.integer("axis"));
}

// Before opset 13, all axes from the given one on count as one.
NDArray quantized_softmax(Call& call) {
  const NDArray x = real_input(call, 0);
  const std::int64_t axis = call.axis(call.integer_or("axis", -1));
  const Shape axes = ir::counting(axis, call.integer("opset") < 13 ? x.ndim() : axis + 1);
  return quantized(call, softmax(x, std::vector<int>(axes.begin(), axes.end())), 3);
}

NDArray quantized_general_product(Call& call) {
  if (call.shape(0).size() != 2 || call.shape(3).size() != 2)
    fail("the inputs ", call.shape(0), " and ", call.shape(3), " must be matrices");
  const NDArray a = centred(call, 0, 2, 1), b = centred(call, 3, 5, call.flag("transB") ? 2 : 1);
  NDArray sums =
      matmul(call.flag("transA") ? transpose(a) : a, call.flag("transB") ? transpose(b) : b);
  if (call.has(6)) sums = sums + broadcast_to(call[6], sums.shape());
  const NDArray scale = per_line(call[1], 1) * per_line(call[4], 1) * real_or(call, "alpha", 1);
  if (!call.has(7)) return sums * scale;
  return rounded_to(sums * (scale / per_line(call[7], 1)), per_line(call[8], 1));
}

NDArray scaled_sums(const Call& call, const NDArray& sums, const NDArray& scale, int bias) {
  const NDArray y = sums.astype(DType::Float32) * widened(scale);
  return (call.has(bias) ? y + call[bias] : y).astype(scale.dtype());
}

NDArray dynamic_product(Call& call) {
  const Arrays a = quantized_to_fit(call[0]);
  return scaled_sums(call, matmul(a[0].astype(DType::Int32) - a[2], centred(call, 1, 3, 1)),
                     a[1] * per_line(call[2], 1), 4);
}

NDArray product_to_float(Call& call) {
  return scaled_sums(call, matmul(centred(call, 0, 4, 1), centred(call, 1, 5, 1)),
                     per_line(call[2], 1) * per_line(call[3], 1), 6);
}

// Its weights have their last two axes exchanged. The states are not rounded.
Arrays quantized_lstm(Call& call) {
  const auto weights = [&](int input, int scale) {
    const auto for_columns = [&](int given) {
      return reshape(call[given], {call[given].size() == 1 ? 1 : call[input].shape(0), 1, -1});
    };
    const NDArray steps = call[input].astype(DType::Int32) - for_columns(scale + 1);
    return swapaxes(steps * for_columns(scale), 1, 2);
  };
  Arrays inputs{call[0], weights(1, 8), weights(2, 10)};
  for (int input = 3; input < 8; ++input)
    inputs.push_back(call.has(input) ? call[input] : NDArray());
  return call.run_as("LSTM", inputs);
}

}  // namespace

Family quantized_layer_operators() {
  return {
      {"com.microsoft.DynamicQuantizeLSTM", quantized_lstm,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_product},
      {"com.microsoft.MatMulInteger16",
       [](Call& call) {
         const bool is_unsigned = call.dtype(0) == DType::UInt16 && call.dtype(1) == DType::UInt16;
         const DType wide = is_unsigned ? DType::UInt32 : DType::Int32;
         return matmul(call[0].astype(wide), call[1].astype(wide));
       }},
      {"com.microsoft.MatMulIntegerToFloat", product_to_float},
      {"com.microsoft.NhwcMaxPool",
       [](Call& call) {
         return on_image(call[0], true,
                         [&](const NDArray& x) { return call.run_as("MaxPool", {x})[0]; });
       },
       "auto_pad ceil_mode dilations kernel_shape pads strides"},
      {"com.microsoft.QGemm", quantized_general_product, "alpha transA transB"},
      {"com.microsoft.QLinearAdd", of_two<(operator+)>},
      {"com.microsoft.QLinearAveragePool", [](Call& call) { return pooled(call, "AveragePool"); },
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
      {"com.microsoft.QLinearConcat", joined_inputs, "axis"},
      {"com.microsoft.QLinearConv",
       [](Call& call) {
         return on_image(call[0], call.flag("channels_last"), [&](const NDArray& x) {
           Arrays inputs{x};
           for (int i = 1; i < call.input_count(); ++i)
             inputs.push_back(call.has(i) ? call[i] : NDArray());
           return call.run_as("QLinearConv", inputs)[0];
         });
       },
       "auto_pad channels_last dilations group kernel_shape pads strides"},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](Call& call) { return pooled(call, "GlobalAveragePool"); }, "channels_last"},
      {"com.microsoft.QLinearLeakyRelu",
       [](Call& call) {
         return quantized(call, call.run_as("LeakyRelu", {real_input(call, 0)})[0], 3);
       },
       "alpha"},
      {"com.microsoft.QLinearMul", of_two<(operator*)>},
      {"com.microsoft.QLinearReduceMean",
       [](Call& call) {
         return quantized(call, call.run_as("ReduceMean", {real_input(call, 0)})[0], 3);
       },
       "axes keepdims"},
      {"com.microsoft.QLinearSigmoid",
       [](Call& call) { return quantized(call, sigmoid(real_input(call, 0)), 3); }},
      {"com.microsoft.QLinearSoftmax", quantized_softmax, "axis opset"},
      {"com.microsoft.QLinearWhere",
       [](Call& call) {
         return quantized(call, where(call[0], real_input(call, 1), real_input(call, 4)), 7, 1);
       }},
  };
}

}  // namespace lazuli::onnx
