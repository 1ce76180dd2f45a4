// Arithmetic, comparisons, logic and casts.
#include <limits>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

using Operand = const NDArrayOrScalar&;

template <NDArray (*Function)(Operand)>
NDArray unary(Call& call) {
  return Function(call[0]);
}

// Before opset 7, a node may say at which axis of its first input the second one starts.
NDArray aligned(const Call& call, int input) {
  NDArray x = call[input];
  if (!call.flag("broadcast") || !call.has("axis") || x.size() == 1) return x;
  const std::int64_t after = std::ssize(call.shape(0)) - call.axis() - x.ndim();
  if (after < 0) fail(x.shape(), " does not fit into ", call.shape(0), " from axis ", call.axis());
  return reshape(x, ir::joined({x.shape(), Shape(after, 1)}));
}

// Over any number of inputs. ONNX does not promote, so different types mean a faulty model.
template <NDArray (*Function)(Operand, Operand)>
NDArray combine(Call& call) {
  NDArray result = call[0];
  for (int i = 1; i < call.input_count(); ++i) {
    if (call.dtype(i) != call.dtype(0))
      fail("its inputs must have one type, not ", call.dtype(0), " and ", call.dtype(i));
    result = Function(result, aligned(call, i));
  }
  return result;
}

// Integers round towards zero.
NDArray divide(Operand a, Operand b) {
  return is_floating(a.array().dtype()) ? a / b : floor_divide(a - fmod(a, b), b);
}

NDArray raise(Call& call) {
  const NDArray x = call[0];
  const Value& exponent = call.value(1);
  if (exponent.stage == Stage::Load && exponent.tensor().size() == 1 &&
      exponent.tensor().ndim() <= x.ndim()) {
    // As a number, a small exponent becomes multiplications.
    if (is_floating(x.dtype())) return power(widened(x), call.real(1)).astype(x.dtype());
  }
  const NDArray y = aligned(call, 1);
  if (is_floating(x.dtype())) return power(widened(x), y).astype(x.dtype());
  if (is_floating(y.dtype())) return power(x.astype(DType::Float64), y).astype(x.dtype());
  return power(x, y.astype(x.dtype()));
}

NDArray average(Call& call) {
  NDArray total = widened(call[0]);
  for (int i = 1; i < call.input_count(); ++i) total = total + call[i];
  return (total / call.input_count()).astype(call.dtype(0));
}

NDArray clip_between(Call& call) {
  NDArray x = call[0];
  if (call.has("min")) x = maximum(x, call.real("min"));
  if (call.has(1)) x = maximum(x, call[1]);
  if (call.has("max")) x = minimum(x, call.real("max"));
  if (call.has(2)) x = minimum(x, call[2]);
  return x;
}

NDArray is_infinite(Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const NDArray x = call[0];
  return ((x == kInfinity) && call.flag("detect_positive")) ||
         ((x == -kInfinity) && call.flag("detect_negative"));
}

NDArray shift(Call& call) {
  return call.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})
             ? combine<(operator<<)>(call)
             : combine<(operator>>)>(call);
}

}  // namespace

Family elementwise_operators() {
  constexpr std::string_view kOld = "axis broadcast consumed_inputs";  // Before opset 7.
  return {
      {"Abs", unary<abs>},
      {"Acos", unary<arccos>},
      {"Acosh", unary<arccosh>},
      {"Add", combine<(operator+)>, kOld},
      {"And", combine<logical_and>, kOld},
      {"Asin", unary<arcsin>},
      {"Asinh", unary<arcsinh>},
      {"Atan", unary<arctan>},
      {"Atanh", unary<arctanh>},
      {"BitShift", shift, "direction"},
      {"BitwiseAnd", combine<(operator&)>},
      {"BitwiseNot", unary<(operator~)>},
      {"BitwiseOr", combine<(operator|)>},
      {"BitwiseXor", combine<(operator^)>},
      // Saturation and rounding modes apply only to the narrow types: see narrow_nodes.cpp.
      {"Cast", [](Call& call) { return call[0].astype(dtype_from_onnx(call.integer("to"))); },
       "to saturate round_mode"},
      {"CastLike", [](Call& call) { return call[0].astype(call.dtype(1)); }, "saturate round_mode",
       Reads::TypeOfSecond},
      {"Ceil", unary<ceil>},
      {"Clip", clip_between, "min max"},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Div", combine<divide>, kOld},
      {"Equal", combine<(operator==)>, kOld},
      {"Erf", [](Call& call) { return erf(call[0]).astype(call.dtype(0)); }},
      {"Exp", unary<exp>},
      {"Floor", unary<floor>},
      {"Greater", combine<(operator>)>, kOld},
      {"GreaterOrEqual", combine<(operator>=)>},
      {"IsInf", is_infinite, "detect_negative detect_positive"},
      {"IsNaN", unary<isnan>},
      {"Less", combine<(operator<)>, kOld},
      {"LessOrEqual", combine<(operator<=)>},
      {"Log", unary<log>},
      {"Max", combine<maximum>},
      {"Mean", average},
      {"Min", combine<minimum>},
      {"Mod",
       [](Call& call) {
         return call.flag("fmod") ? combine<fmod>(call) : combine<(operator%)>(call);
       },
       "fmod"},
      {"Mul", combine<(operator*)>, kOld},
      {"Neg", unary<(operator-)>},
      {"Not", unary<logical_not>},
      {"Or", combine<logical_or>, kOld},
      {"Pow", raise, kOld},
      {"Reciprocal", unary<reciprocal>},
      {"Round", unary<round>},
      {"Sign", unary<sign>},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Sqrt", unary<sqrt>},
      {"Sub", combine<(operator-)>, kOld},
      {"Sum", combine<(operator+)>},
      {"Tan", unary<tan>},
      {"Tanh", unary<tanh>},
      {"Where", [](Call& call) { return where(call[0], call[1], call[2]); }},
      {"Xor", combine<logical_xor>, kOld},
  };
}

}  // namespace lazuli::onnx
