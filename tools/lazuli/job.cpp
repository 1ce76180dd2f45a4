// Opens either kind of file.
#include <algorithm>
#include <cctype>
#include <map>

#include "inputs.hpp"

namespace cli {
namespace {

Job open_graph(const Options& options, MissingInput missing) {
  if (options.seed)
    throw lz::Error("--seed is for ONNX models; a graph takes its seed as an input");
  const lz::Graph graph = lz::Graph::load(options.file);
  std::vector<Input> declared;
  for (const std::size_t position : graph.inputs()) {
    const lz::GraphNode node = graph.node(position);
    declared.push_back(input_like(node.name, node.dtype, node.shape));
  }
  const auto load = std::bind_front(load_inputs, declared);
  return {load(options, missing), [graph](const Arrays& given) { return graph(given, kNowhere); },
          load, [graph](const Arrays& given) { return BoundGraph{graph, given}; }};
}

#if LAZULI_WITH_ONNX
// The model's inputs, and after them the optional ones that --input names.
std::vector<Input> inputs_of(const lz::onnx::Model& model, const Options& options) {
  std::vector<Input> inputs = model.inputs();
  for (const Input& optional : model.optional_inputs()) {
    const auto names_it = [&](const std::string& given) {
      return given.starts_with(optional.name + "=");
    };
    if (std::ranges::any_of(options.inputs, names_it)) inputs.push_back(optional);
  }
  return inputs;
}

Arrays run_by_name(const lz::onnx::Model& model, const std::vector<Input>& declared,
                   const Arrays& given) {
  std::map<std::string, lz::NDArray> named;
  for (std::size_t i = 0; i < given.size(); ++i) named.emplace(declared[i].name, given[i]);
  const auto results = model.run(named, kNowhere);
  Arrays outputs;
  for (const Input& output : model.outputs()) outputs.push_back(results.at(output.name));
  return outputs;
}

// An input of the graph that the model lacks is the seed.
BoundGraph specialise(const lz::onnx::Model& model, std::int64_t seed, const Arrays& inputs) {
  if (inputs.size() > model.inputs().size())
    throw lz::Error("only `lazuli run` can replace a weight with --input");
  BoundGraph bound{model.graph(inputs, kNowhere), {}};
  for (const std::size_t position : bound.graph.inputs()) {
    const auto named =
        std::ranges::find(model.inputs(), bound.graph.node(position).name, &Input::name);
    bound.inputs.push_back(named != model.inputs().end() ? inputs[named - model.inputs().begin()]
                                                         : lz::array(seed));
  }
  return bound;
}

Job open_model(const Options& options, MissingInput missing) {
  const lz::onnx::Model loaded = lz::onnx::load(options.file, kNowhere);
  const lz::onnx::Model model = options.seed ? loaded.with_seed(*options.seed) : loaded;
  const std::vector<Input> declared = inputs_of(model, options);
  const auto load = std::bind_front(load_inputs, declared);
  const auto call = [model, declared](const Arrays& given) {
    return given.size() == model.inputs().size() ? model(given, kNowhere)
                                                 : run_by_name(model, declared, given);
  };
  return {load(options, missing), call, load,
          std::bind_front(specialise, model, options.seed.value_or(0))};
}
#else
Job open_model(const Options& /*options*/, MissingInput /*missing*/) {
  throw lz::Error("this lazuli was built without ONNX (LAZULI_WITH_ONNX)");
}
#endif

}  // namespace

Job open_job(const Options& options, MissingInput missing) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const bool is_model =
      std::ranges::equal(options.file.extension().string(), std::string_view(".onnx"), {}, lower);
  return is_model ? open_model(options, missing) : open_graph(options, missing);
}

}  // namespace cli
