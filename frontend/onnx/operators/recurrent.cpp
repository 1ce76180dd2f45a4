// Recurrent layers, as scans.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

struct Activation {
  std::string_view name;
  NDArray (*apply)(const NDArray& x, double alpha, double beta);
  // Nothing if it takes none. In the table these are the defaults, and NaN means that there is
  // none.
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};

using X = const NDArray&;
constexpr Activation kActivations[] = {
    {"Affine", [](X x, double alpha, double beta) { return alpha * x + beta; }, 1, 0},
    {"Elu", [](X x, double alpha, double) { return where(x < 0, alpha * expm1(minimum(x, 0)), x); },
     1},
    {"HardSigmoid", [](X x, double alpha, double beta) { return clip(alpha * x + beta, 0, 1); },
     0.2, 0.5},
    {"LeakyRelu", [](X x, double alpha, double) { return where(x < 0, alpha * x, x); }, 0.01},
    {"Relu", [](X x, double, double) { return relu(x); }},
    {"ScaledTanh", [](X x, double alpha, double beta) { return alpha * tanh(beta * x); }, NAN, NAN},
    {"Sigmoid", [](X x, double, double) { return sigmoid(x); }},
    {"Softplus", [](X x, double, double) { return logaddexp(x, 0); }},
    {"Softsign", [](X x, double, double) { return x / (1 + abs(x)); }},
    {"Tanh", [](X x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](X x, double alpha, double) { return where(x <= alpha, 0, x); }, 1},
};

// Exporters also write the names in lower case.
Activation find_activation(const std::string& name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const Activation& activation : kActivations) {
    if (std::ranges::equal(activation.name, name, {}, lower, lower)) return activation;
  }
  fail("the activation \"", name, "\" is not supported, only ",
       join(kActivations, ", ", &Activation::name));
}

// The activations that take this parameter use up the attribute's numbers in order. An RNN, which
// has one activation for each direction, may instead have one number for each.
void set_parameter(const Call& call, std::string_view attribute,
                   std::optional<double> Activation::* parameter, bool is_plain,
                   std::vector<Activation>& activations) {
  const Reals numbers = call.has(attribute) ? call.attribute<Reals>(attribute) : Reals();
  const bool each_has_one = is_plain && numbers.size() == activations.size();
  std::size_t next = 0;
  for (Activation& activation : activations) {
    std::optional<double>& value = activation.*parameter;
    if (value && next < numbers.size()) value = numbers[next];
    if (value && std::isnan(*value)) fail(activation.name, " needs a number in ", attribute);
    if (value || each_has_one) ++next;
  }
}

// Those of every direction, one after the other.
std::vector<Activation> activations_of(const Call& call, const Names& defaults,
                                       std::size_t directions) {
  const Names& names = call.has("activations") ? call.attribute<Names>("activations") : defaults;
  if (call.has("activations") && names.size() < directions * defaults.size())
    fail("it needs ", defaults.size(), " activations for each direction");
  std::vector<Activation> activations(directions * defaults.size());
  for (std::size_t i = 0; i < activations.size(); ++i)
    activations[i] = find_activation(names[i % names.size()]);
  set_parameter(call, "activation_alpha", &Activation::alpha, defaults.size() == 1, activations);
  set_parameter(call, "activation_beta", &Activation::beta, defaults.size() == 1, activations);
  return activations;
}

// One direction of a layer.
class Direction {
 public:
  Direction(const Call& call, int number, int gates, std::span<const Activation> activations)
      : call_(call),
        number_(number),
        gates_(gates),
        recurrence_(transpose(call[2](number))),
        bias_(call.has(3) ? split(call[3](number), 2)
                          : Arrays(2, zeros({recurrence_.shape(1)}, call.dtype(0)))),
        activations_(activations) {
    if (call.integer_or("hidden_size", recurrence_.shape(0)) * gates != recurrence_.shape(1))
      fail("the recurrence weights ", call.shape(2), " do not match the hidden size");
  }

  // What the inputs and both biases add to the gates, for all steps in one matmul.
  [[nodiscard]] NDArray project(const NDArray& x) const {
    const NDArray second = resets_sum() ? bias_[1].at(Slice{2 * width()}).set(0) : bias_[1];
    return matmul(x, transpose(call_[1](number_))) + (bias_[0] + second);
  }
  // What the hidden state adds to each of some gates.
  [[nodiscard]] Arrays recur(const NDArray& hidden, int first, int last) const {
    return split(matmul(hidden, recurrence_(Slice{}, Slice{first * width(), last * width()})),
                 last - first, 1);
  }
  [[nodiscard]] Arrays recur(const NDArray& hidden) const { return recur(hidden, 0, gates_); }
  // Whether a GRU's reset gate scales the last gate's product and second bias, and not the state.
  [[nodiscard]] bool resets_sum() const { return gates_ == 3 && call_.flag("linear_before_reset"); }
  [[nodiscard]] NDArray last_bias() const { return bias_[1](Slice{2 * width()}); }
  [[nodiscard]] std::int64_t width() const { return recurrence_.shape(0); }

  [[nodiscard]] NDArray activate(std::size_t which, const NDArray& x) const {
    const Activation& activation = activations_[which];
    return activation.apply(x, activation.alpha.value_or(0), activation.beta.value_or(0));
  }
  [[nodiscard]] NDArray gate(std::size_t which, const NDArray& x) const {
    return activate(which,
                    call_.has("clip") ? clip(x, -call_.real("clip"), call_.real("clip")) : x);
  }

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] int number() const { return number_; }

 private:
  const Call& call_;
  int number_;
  int gates_;
  NDArray recurrence_;
  Arrays bias_;
  std::span<const Activation> activations_;
};

// The state is the hidden one, and then an LSTM's cells.
struct Cell {
  int gates;
  int states;
  Names activations;
  Arrays (*step)(const Direction& layer, const NDArray& input, const Arrays& state);
};

Arrays plain_step(const Direction& layer, const NDArray& input, const Arrays& state) {
  return {layer.gate(0, input + layer.recur(state[0])[0])};
}

Arrays gated_step(const Direction& layer, const NDArray& input, const Arrays& state) {
  const NDArray& hidden = state[0];
  const Arrays inputs = split(input, 3, 1),
               own = layer.recur(hidden, 0, layer.resets_sum() ? 3 : 2);
  const NDArray update = layer.gate(0, inputs[0] + own[0]),
                reset = layer.gate(0, inputs[1] + own[1]);
  const NDArray recalled = layer.resets_sum() ? reset * (own[2] + layer.last_bias())
                                              : layer.recur(reset * hidden, 2, 3)[0];
  return {(1 - update) * layer.gate(1, inputs[2] + recalled) + update * hidden};
}

// ONNX orders the gates input, output, forget, cell.
Arrays memory_step(const Direction& layer, const NDArray& input, const Arrays& state) {
  const Call& call = layer.call();
  Arrays gates;
  std::ranges::transform(split(input, 4, 1), layer.recur(state[0]), std::back_inserter(gates),
                         std::plus());
  const auto open = [&](int which, const NDArray& cells) {
    if (!call.has(7)) return layer.gate(0, gates[which]);
    return layer.gate(0, gates[which] + split(call[7](layer.number()), 3)[which] * cells);
  };
  const NDArray admitted = open(0, state[1]);
  const NDArray kept = call.flag("input_forget") ? 1 - admitted : open(2, state[1]);
  const NDArray cells = kept * state[1] + admitted * layer.gate(1, gates[3]);
  return {open(1, cells) * layer.activate(2, cells), cells};
}

// Every step's hidden state, and then the last state. Steps past a sequence's end leave its state
// alone, and give zeros.
Arrays run_direction(const Direction& layer, const Cell& cell, const NDArray& x,
                     const Arrays& first, bool is_reversed) {
  const Call& call = layer.call();
  const auto in_order = [&](const NDArray& all) { return is_reversed ? flip(all, 0) : all; };
  Arrays xs{in_order(layer.project(x))};
  if (call.has(4))
    xs.push_back(in_order(reshape(call[4], {x.shape(1), 1}) >
                          reshape(arange(x.shape(0)), {x.shape(0), 1, 1})));
  const auto step = [&](const Arrays& state, const Arrays& row) {
    const auto while_running = [&](const NDArray& value, const NDArrayOrScalar& otherwise) {
      return call.has(4) ? where(row[1], value, otherwise) : value;
    };
    const Arrays next = cell.step(layer, row[0], state);
    Arrays kept;
    for (const NDArray& value : next) kept.push_back(while_running(value, state[kept.size()]));
    return std::pair(kept, while_running(next[0], 0));
  };
  auto [results, history] = scan(step, first, xs);
  results.insert(results.begin(), in_order(history));
  return results;
}

Arrays run_layer(const Call& call, const Cell& cell) {
  const auto reversals = call.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  const bool is_batch_first = call.flag("layout");
  const auto in_order = [&](const NDArray& x) { return is_batch_first ? swapaxes(x, 0, 1) : x; };
  const NDArray x = in_order(call[0]);
  if (x.ndim() != 3) fail("the input ", call.shape(0), " must have three axes");

  const std::vector<Activation> activations =
      activations_of(call, cell.activations, reversals.size());
  const std::size_t each = cell.activations.size();
  std::vector<Arrays> results(cell.states + 1);
  for (int number = 0; number < std::ssize(reversals); ++number) {
    const Direction layer(call, number, cell.gates,
                          std::span(activations).subspan(number * each, each));
    const Shape shape{x.shape(1), layer.width()};
    Arrays state;
    for (int i = 0; i < cell.states; ++i)
      state.push_back(call.has(5 + i) ? reshape(in_order(call[5 + i])(number), shape)
                                      : zeros(shape, x.dtype()));
    for (std::size_t i = 0;
         const NDArray& result : run_direction(layer, cell, x, state, reversals[number]))
      results[i++].push_back(result);
  }
  const NDArray history = stack(results[0], 1);
  Arrays outputs{is_batch_first ? transpose(history, {2, 0, 1, 3}) : history};
  for (int i = 1; i <= cell.states; ++i) outputs.push_back(in_order(stack(results[i])));
  return outputs;
}

}  // namespace

// Before opset 7, `output_sequence` says whether the first output may be left out.
Family recurrent_operators() {
  return {
      {"GRU", [](Call& call) { return run_layer(call, {3, 1, {"Sigmoid", "Tanh"}, gated_step}); },
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset output_sequence"},
      {"LSTM",
       [](Call& call) { return run_layer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, memory_step}); },
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "layout output_sequence"},
      {"RNN", [](Call& call) { return run_layer(call, {1, 1, {"Tanh"}, plain_step}); },
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "output_sequence"},
  };
}

}  // namespace lazuli::onnx
