// Checks a call against the model's signature, and keeps a graph for each set of shapes.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "frontend/onnx/sketch.hpp"
#include "lazuli/lazuli.hpp"
#include "runtime/cache.hpp"
#include "runtime/clearable.hpp"

namespace lazuli::onnx {
namespace {

using frontend::Operation;
using Resized = detail::Resizer::Resized;

// Each read of a value runs all that leads to it, so a loop that asks at every step must not trace.
constexpr int kMaxReads = 64;
constexpr std::size_t kMaxGraphs = 256;
constexpr std::size_t kMaxGraphBytes = std::size_t{48} << 20;

// These are quick to make again.
constexpr std::size_t kMaxResizedBytes = std::size_t{16} << 20;

struct Shortcut {
  Sketch sketch;
  detail::Resizer resizer = {};
  bool works = false;
};

struct CachedGraph {
  Graph graph;

  [[nodiscard]] std::size_t cached_bytes() const { return detail::own_bytes(graph); }
};

std::string describe(const TensorInfo& info) {
  if (!info.shape) return cat(info.dtype);
  const std::string sizes = join(*info.shape, ",", [](const Dimension& axis) {
    return axis.size ? cat(*axis.size) : axis.name.empty() ? "?" : axis.name;
  });
  return cat(info.dtype, " of shape (", sizes, info.shape->size() == 1 ? ",)" : ")");
}

std::string signature(const std::vector<TensorInfo>& inputs) {
  return cat("the model takes ", inputs.size(), " inputs (", join(inputs, ", ", &TensorInfo::name),
             ")");
}

// A name ties no axes together: exporters give one name to axes whose sizes differ.
void check_inputs(const std::vector<TensorInfo>& declared, const Arrays& given) {
  if (given.size() != declared.size()) fail(signature(declared), ", not ", given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const TensorInfo& input = declared[i];
    const Shape shape = given[i].shape();
    const auto fits = [](const Dimension& axis, std::int64_t size) {
      return axis.size.value_or(size) == size;
    };
    if (given[i].dtype() != input.dtype ||
        (input.shape && !std::ranges::equal(*input.shape, shape, fits))) {
      fail("the input \"", input.name, "\" must be ", describe(input), ", not ", given[i].dtype(),
           " of shape ", shape);
    }
    if (given[i].device() != given[0].device())
      fail("the inputs are on different devices; move one with to()");
  }
}

Device device_of(const Arrays& inputs) {
  return inputs.empty() ? default_device() : inputs[0].device();
}

// Ends a trace that has met a shape which much work on the data decides.
struct DependsOnData {};

}  // namespace

class Model::State {
 public:
  explicit State(Program read) : program(std::move(read)), decides_(program.inputs.size()) {}

  Arrays call(const Arrays& inputs) {
    const runtime::Attempt attempt;
    const bool records = detail::is_tracing() || std::ranges::any_of(inputs, detail::is_symbolic);
    if (records || !depends_on_data_) {
      try {
        return call_graph(inputs, records);
      } catch (const DependsOnData&) {
        depends_on_data_ = true;
      }
    }
    // No one graph would serve again, so the ops run as they would in a user's own function.
    Arrays outputs = record(inputs, {device_of(inputs)});
    eval(outputs);
    return outputs;
  }

  Graph graph(const Arrays& inputs) const {
    std::vector<bool> decides(inputs.size());
    Graph whole = trace(inputs, decides, true);
    if (std::ranges::count(decides, true) == 0) return whole;
    Arrays arguments = placeholders(inputs);
    Arrays free;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (decides[i]) {
        arguments[i] = inputs[i].to(Device::reference());
      } else {
        free.push_back(arguments[i]);
      }
    }
    return {free, recorded(whole, arguments, Device::reference())};
  }

  const Program program;

 private:
  Arrays call_graph(const Arrays& inputs, bool records) {
    std::unique_lock lock(mutex_);
    std::vector<bool> decides = decides_;
    const std::shared_ptr<const Shortcut> shortcut = shortcut_;
    lock.unlock();
    const runtime::Key shapes = key(inputs, decides);
    if (auto found = graphs_.find(shapes)) return found->graph(inputs, SourceLocation::unknown());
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
    auto graph = std::make_shared<const CachedGraph>(
        trace(inputs, decides, records, survey ? &*survey : nullptr));
    lock.lock();
    for (std::size_t i = 0; i < decides.size(); ++i) decides_[i] = decides_[i] || decides[i];
    decides = decides_;
    const bool reads_data = std::ranges::count(decides, true) > 0;
    if (reads_data) shortcut_.reset();
    lock.unlock();
    if (!reads_data && sketch) shortcut->resizer.learn(*sketch, graph->graph);
    if (!reads_data && survey) start_shortcut(std::move(survey->kinds), inputs, graph->graph);
    return graphs_.insert(key(inputs, decides), std::move(graph))
        ->graph(inputs, SourceLocation::unknown());
  }

  void start_shortcut(Sketch::Kinds kinds, const Arrays& inputs, const Graph& whole) {
    auto shortcut = std::make_shared<Shortcut>(Sketch(program.body, std::move(kinds)));
    const auto sketch = shortcut->sketch.pays() ? shortcut->sketch.trace(inputs) : std::nullopt;
    if (sketch) shortcut->resizer.learn(*sketch, whole);
    shortcut->works = sketch.has_value();
    const std::scoped_lock lock(mutex_);
    shortcut_ = std::move(shortcut);
  }

  runtime::Key key(const Arrays& inputs, const std::vector<bool>& decides) const {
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

  const NDArray& deciding(const Arrays& inputs, std::size_t i) const {
    if (detail::is_symbolic(inputs[i])) {
      fail("the input \"", program.inputs[i].name,
           "\" decides a shape or a branch, so it needs a value, and cannot be a placeholder or "
           "an argument of a compiled function");
    }
    return inputs[i];
  }

  Arrays placeholders(const Arrays& inputs) const {
    const frontend::DefaultDevice host(Device::reference());
    Arrays arrays;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      arrays.push_back(placeholder(program.inputs[i].name, inputs[i].shape(), inputs[i].dtype(),
                                   SourceLocation::unknown()));
    }
    return arrays;
  }

  // Marks the inputs whose values it has had to read.
  Graph trace(const Arrays& inputs, std::vector<bool>& decides, bool may_run_much,
              Sketch::Survey* survey = nullptr) const {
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

  Arrays record(const Arrays& inputs, const Data& data) const {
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

  std::mutex mutex_;
  std::vector<bool> decides_;  // For each input: whether some graph is specialised to its values.
  std::atomic<bool> depends_on_data_ = false;
  runtime::Cache<CachedGraph> graphs_{kMaxGraphs, kMaxGraphBytes};
  std::atomic<bool> has_traced_ = false;
  std::shared_ptr<const Shortcut> shortcut_;
  runtime::Cache<Resized> resized_{kMaxGraphs, kMaxResizedBytes};
  runtime::Clearable clearable_{[this] {
    graphs_.clear();
    resized_.clear();
    const std::scoped_lock lock(mutex_);
    shortcut_.reset();
  }};
};

const std::vector<TensorInfo>& Model::inputs() const { return state_->program.inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->program.outputs; }

// The call is no `Operation` while the nodes run, so that each of those names itself in an error.
Arrays Model::operator()(const Arrays& inputs, SourceLocation where) const {
  {
    const Operation operation("onnx::Model", where);
    check_inputs(this->inputs(), inputs);
  }
  return state_->call(inputs);
}

std::map<std::string, NDArray> Model::run(const std::map<std::string, NDArray>& inputs,
                                          SourceLocation where) const {
  const Site site{"onnx::Model", where};
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(this->inputs(), name, &TensorInfo::name) == 0)
      site.fail("there is no input \"", name, "\"; ", signature(this->inputs()));
  }
  Arrays ordered;
  for (const TensorInfo& input : this->inputs()) {
    if (!inputs.contains(input.name))
      site.fail("the input \"", input.name, "\" is missing; ", signature(this->inputs()));
    ordered.push_back(inputs.at(input.name));
  }
  std::map<std::string, NDArray> named;
  for (std::size_t i = 0; const NDArray& output : (*this)(ordered, where))
    named.emplace(outputs()[i++].name, output);
  return named;
}

Graph Model::graph(const Arrays& inputs, SourceLocation where) const {
  {
    const Operation operation("onnx::Model::graph", where);
    check_inputs(this->inputs(), inputs);
  }
  return state_->graph(inputs);
}

Model load(const std::filesystem::path& path, SourceLocation where) {
  Program program = [&] {
    const std::string call = cat("onnx::load(", path.string(), ")");
    const frontend::FileOperation operation(frontend::FileOperation::Read, call, where);
    return read_program(path);
  }();
  fold_constants(program.body);
  return Model(std::make_shared<Model::State>(std::move(program)));
}

}  // namespace lazuli::onnx
