#include "frontend/onnx/runner.hpp"

#include <algorithm>

#include "frontend/onnx/seeds.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {
namespace {

using frontend::Operation;

// Each read of a value runs all that leads to it, so a loop that asks at every step must not trace.
constexpr int kMaxReads = 64;

// Ends a trace that has met a shape which much work on the data decides.
struct DependsOnData {};

bool reads_last_input(const Graph& graph) {
  const std::size_t input = graph.inputs().back();
  for (std::size_t i = input + 1; i < graph.size(); ++i) {
    if (std::ranges::count(graph.node(i).operands, input) > 0) return true;
  }
  return false;
}

}  // namespace

struct Runner::Shortcut {
  Sketch sketch;
  detail::Resizer resizer = {};
  bool works = false;
};

Device device_of(const Arrays& inputs) {
  return inputs.empty() ? default_device() : inputs[0].device();
}

Arrays Runner::call(const Arrays& inputs, const std::function<void()>& on_recording_draws) {
  const runtime::Attempt attempt;
  const bool records = detail::is_tracing() || std::ranges::any_of(inputs, detail::is_symbolic);
  if (records || !depends_on_data_) {
    try {
      return call_graph(inputs, records, on_recording_draws);
    } catch (const DependsOnData&) {
      depends_on_data_ = true;
    }
  }
  // No one graph would serve again, so the ops run as they would in a user's own function.
  Arrays outputs = record(inputs, {device_of(inputs)});
  eval(outputs);
  return outputs;
}

Graph Runner::graph(const Arrays& inputs) const {
  std::vector<bool> decides(inputs.size());
  Graph whole = trace(inputs, decides, true);
  if (std::ranges::count(decides, true) == 0 && !program.takes_keys) return whole;
  Arrays arguments = placeholders(inputs);
  Arrays free;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (decides[i]) {
      arguments[i] = inputs[i].to(Device::reference());
    } else if (program.inputs[i].name == kRandomKeys) {
      const NDArray seed = seed_placeholder(program.inputs);
      arguments[i] = keys_of(seed);
      if (reads_last_input(whole)) free.push_back(seed);
    } else {
      free.push_back(arguments[i]);
    }
  }
  return {free, recorded(whole, arguments, Device::reference())};
}

Arrays Runner::call_graph(const Arrays& inputs, bool records,
                          const std::function<void()>& on_recording_draws) {
  const auto run = [&](const CachedGraph& cached) {
    if (records && cached.draws) on_recording_draws();
    return cached.graph(inputs, SourceLocation::unknown());
  };
  std::unique_lock lock(mutex_);
  std::vector<bool> decides = decides_;
  const std::shared_ptr<const Shortcut> shortcut = shortcut_;
  lock.unlock();
  const runtime::Key shapes = key(inputs, decides);
  if (auto found = graphs_.find(shapes)) return run(*found);
  std::optional<Graph> sketch;
  if (!records && shortcut && shortcut->works) {
    // Its constants are on one device.
    runtime::Key placed = shapes;
    std::ranges::copy(device_of(inputs).name(), std::back_inserter(placed));
    if (auto found = resized_.find(placed)) return found->call(inputs);
    sketch = shortcut->sketch.trace(inputs);
    if (auto made = sketch ? shortcut->resizer.resize(*sketch, device_of(inputs)) : std::nullopt)
      return resized_.insert(placed, std::make_shared<Resized>(std::move(*made)))->call(inputs);
  }

  // A model that only ever has one set of shapes needs no sketch.
  std::optional<Sketch::Survey> survey;
  if (!records && !sketch && has_traced_.exchange(true) && (!shortcut || shortcut->works))
    survey.emplace(shortcut ? &shortcut->sketch : nullptr);
  const Graph whole = trace(inputs, decides, records, survey ? &*survey : nullptr);
  auto graph = std::make_shared<const CachedGraph>(
      whole, program.takes_keys && (decides.back() || reads_last_input(whole)));
  // No other call has these keys, so a graph that they have decided is not kept.
  if (program.takes_keys && decides.back()) return run(*graph);
  lock.lock();
  for (std::size_t i = 0; i < decides.size(); ++i) decides_[i] = decides_[i] || decides[i];
  decides = decides_;
  const bool reads_data = std::ranges::count(decides, true) > 0;
  if (reads_data) shortcut_.reset();
  lock.unlock();
  if (!reads_data && sketch) shortcut->resizer.learn(*sketch, graph->graph);
  if (!reads_data && survey) start_shortcut(std::move(survey->kinds), inputs, graph->graph);
  return run(*graphs_.insert(key(inputs, decides), std::move(graph)));
}

void Runner::start_shortcut(Sketch::Kinds kinds, const Arrays& inputs, const Graph& whole) {
  auto shortcut = std::make_shared<Shortcut>(Sketch(program.body, std::move(kinds)));
  const auto sketch = shortcut->sketch.pays() ? shortcut->sketch.trace(inputs) : std::nullopt;
  if (sketch) shortcut->resizer.learn(*sketch, whole);
  shortcut->works = sketch.has_value();
  const std::scoped_lock lock(mutex_);
  shortcut_ = std::move(shortcut);
}

runtime::Key Runner::key(const Arrays& inputs, const std::vector<bool>& decides) const {
  runtime::Key words;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape shape = inputs[i].shape();
    words.push_back(std::ssize(shape) * 2 + (decides[i] ? 1 : 0));
    words.insert(words.end(), shape.begin(), shape.end());
    if (!decides[i]) continue;
    const std::vector<std::byte> bytes = deciding(inputs, i).to_bytes();
    const std::size_t start = words.size();
    words.resize(start + ir::ceil_div(bytes.size(), sizeof(std::int64_t)));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(words).subspan(start)).begin());
  }
  return words;
}

const NDArray& Runner::deciding(const Arrays& inputs, std::size_t i) const {
  if (detail::is_symbolic(inputs[i])) {
    const std::string& name = program.inputs[i].name;
    fail(name == kRandomKeys ? "the seed" : cat("the input \"", name, '"'),
         " decides a shape or a branch, so it needs a value, and cannot be a placeholder or "
         "an argument of a compiled function");
  }
  return inputs[i];
}

Arrays Runner::placeholders(const Arrays& inputs) const {
  const frontend::DefaultDevice host(Device::reference());
  Arrays arrays;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    arrays.push_back(placeholder(program.inputs[i].name, inputs[i].shape(), inputs[i].dtype(),
                                 SourceLocation::unknown()));
  }
  return arrays;
}

Graph Runner::trace(const Arrays& inputs, std::vector<bool>& decides, bool may_run_much,
                    Sketch::Survey* survey) const {
  int reads = 0;
  const auto resolve = [&](const NDArray& x) {
    const Graph work = Graph::of({x});
    const bool is_small = is_light(work);
    if ((!is_small || ++reads > kMaxReads) && !may_run_much) throw DependsOnData();
    const Device device = is_small ? Device::reference() : device_of(inputs);
    Arrays arguments;
    for (const std::size_t position : work.inputs()) {
      const auto i = std::ranges::find(program.body.inputs, work.node(position).name) -
                     program.body.inputs.begin();
      if (program.inputs[i].name == kRandomKeys && !may_run_much) throw DependsOnData();
      decides[i] = true;
      arguments.push_back(deciding(inputs, i).to(device));
    }
    const NDArray value = recorded(work, arguments, device)[0];
    eval(value);
    return value.to(Device::reference());
  };
  const Arrays parameters = placeholders(inputs);
  Data data{Device::reference(), resolve};
  if (survey != nullptr) data.watch = std::bind_front(&Sketch::Survey::see, survey);
  const Arrays outputs = record(parameters, data);
  detail::evaluate_small_constants_below(outputs);
  return {parameters, outputs};
}

Arrays Runner::record(const Arrays& inputs, const Data& data) const {
  const frontend::DeferredIndexChecks deferred;
  Values arguments;
  for (const NDArray& input : inputs) arguments.push_back({input, Stage::Run});
  Arrays outputs;
  for (const Value& result : run_body(program.body, std::move(arguments), data)) {
    const Operation operation("onnx::Model", SourceLocation::unknown());
    const TensorInfo& declared = program.outputs[outputs.size()];
    outputs.push_back(data.operand(result).to(data.device));
    if (declared.dtype == DType::Unknown || outputs.back().dtype() == declared.dtype) continue;
    fail("the output \"", declared.name, "\" is declared as ", declared.dtype,
         ", but the model computes ", outputs.back().dtype());
  }
  return outputs;
}

}  // namespace lazuli::onnx
