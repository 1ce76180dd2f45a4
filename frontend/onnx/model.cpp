// Checks a call against the model's signature, and gives it its random keys.
#include <algorithm>

#include "frontend/onnx/seeds.hpp"
#include "frontend/onnx/variants.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {
namespace {

using frontend::Operation;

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

// The call is no `Operation` while the nodes run, so that each of those names itself in an error.
Arrays call_with_keys(Runner& runner, Seeds& seeds, Arrays inputs, SourceLocation where) {
  if (!runner.program.takes_keys) return runner.call(inputs, nullptr);
  const bool may_record = seeds.may_record(inputs);
  inputs.push_back(seeds.take_keys(device_of(inputs)));
  return runner.call(inputs, [&] {
    if (may_record) return;
    Site{"onnx::Model", where}.fail(
        "the model draws random numbers, and a compiled function or a graph would repeat them on "
        "every call; make the seed one of its arguments, and call model.with_seed(seed) inside it");
  });
}

}  // namespace

class Model::State {
 public:
  explicit State(std::shared_ptr<Variants> shared) : variants(std::move(shared)) {}
  State(std::shared_ptr<Variants> shared, const NDArrayOrScalar& seed)
      : variants(std::move(shared)), seeds(seed) {}

  const std::shared_ptr<Variants> variants;
  Seeds seeds;
};

const std::vector<TensorInfo>& Model::inputs() const { return state_->variants->inputs(); }
const std::vector<TensorInfo>& Model::optional_inputs() const {
  return state_->variants->plain().program.optional_inputs;
}
const std::vector<TensorInfo>& Model::outputs() const {
  return state_->variants->plain().program.outputs;
}

Model Model::with_seed(const NDArrayOrScalar& seed) const {
  const Operation operation("onnx::Model::with_seed", seed);
  return Model(std::make_shared<State>(state_->variants, seed));
}

Arrays Model::operator()(const Arrays& inputs, SourceLocation where) const {
  {
    const Operation operation("onnx::Model", where);
    check_inputs(this->inputs(), inputs);
  }
  return call_with_keys(state_->variants->plain(), state_->seeds, inputs, where);
}

std::map<std::string, NDArray> Model::run(const std::map<std::string, NDArray>& inputs,
                                          SourceLocation where) const {
  const Site site{"onnx::Model", where};
  std::vector<TensorInfo> declared = this->inputs(), replaced;
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(declared, name, &TensorInfo::name) > 0) continue;
    const auto optional = std::ranges::find(optional_inputs(), name, &TensorInfo::name);
    if (optional == optional_inputs().end())
      site.fail("there is no input \"", name, "\"; ", signature(declared));
    replaced.push_back(*optional);
  }
  declared.insert(declared.end(), replaced.begin(), replaced.end());
  Arrays ordered;
  for (const TensorInfo& input : declared) {
    if (!inputs.contains(input.name))
      site.fail("the input \"", input.name, "\" is missing; ", signature(this->inputs()));
    ordered.push_back(inputs.at(input.name));
  }
  {
    const Operation operation("onnx::Model", where);
    check_inputs(declared, ordered);
  }
  const std::shared_ptr<Runner> runner = state_->variants->replacing(replaced, where);
  std::map<std::string, NDArray> named;
  for (std::size_t i = 0;
       const NDArray& output : call_with_keys(*runner, state_->seeds, std::move(ordered), where))
    named.emplace(outputs()[i++].name, output);
  return named;
}

Graph Model::graph(const Arrays& inputs, SourceLocation where) const {
  {
    const Operation operation("onnx::Model::graph", where);
    check_inputs(this->inputs(), inputs);
  }
  const Runner& runner = state_->variants->plain();
  Arrays all = inputs;
  if (runner.program.takes_keys) all.push_back(state_->seeds.next_keys(device_of(inputs)));
  return runner.graph(all);
}

Model load(const std::filesystem::path& path, SourceLocation where) {
  return Model(std::make_shared<Model::State>(std::make_shared<Variants>(path, where)));
}

}  // namespace lazuli::onnx
