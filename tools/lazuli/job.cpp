// Opens either kind of file.
#include <algorithm>
#include <cctype>

#include "inputs.hpp"

namespace cli {
namespace {

Job open_graph(const Options& options, MissingInput missing) {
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
Job open_model(const Options& options, MissingInput missing) {
  const lz::onnx::Model model = lz::onnx::load(options.file, kNowhere);
  const auto load = std::bind_front(load_inputs, model.inputs());
  const auto specialise = [model](const Arrays& inputs) {
    BoundGraph bound{model.graph(inputs, kNowhere), {}};
    for (const std::size_t position : bound.graph.inputs()) {
      const auto named =
          std::ranges::find(model.inputs(), bound.graph.node(position).name, &Input::name);
      bound.inputs.push_back(inputs[named - model.inputs().begin()]);
    }
    return bound;
  };
  return {load(options, missing), [model](const Arrays& given) { return model(given, kNowhere); },
          load, specialise};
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
