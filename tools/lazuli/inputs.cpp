// Reads a graph's inputs from the files that --input names, or makes them up.
#include <algorithm>
#include <map>
#include <random>
#include <sstream>

#include "commands.hpp"

namespace cli {
namespace {

std::string type_of(lz::DType dtype, const lz::Shape& shape) {
  std::ostringstream text;
  text << dtype << " of shape " << shape;
  return text.str();
}

std::string list_of(const std::vector<lz::GraphNode>& inputs) {
  std::string text = inputs.empty() ? "the graph has no inputs" : "the inputs are:";
  for (const lz::GraphNode& input : inputs)
    text += "\n  " + input.name + ": " + type_of(input.dtype, input.shape);
  return text;
}

// Floats are standard normal. Integers are 0 or 1, which suits indices and masks alike. They are
// made on the host, so that the JIT is still cold when `bench` starts its clock.
lz::NDArray made_up(const lz::GraphNode& input, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(lz::zeros(input.shape).size());
  for (float& value : values)
    value = lz::is_floating(input.dtype) ? normal(random) : static_cast<float>(random() % 2);
  return lz::array(values, input.shape)
      .to(lz::Device::reference())
      .astype(input.dtype)
      .to(lz::default_device());
}

}  // namespace

std::vector<lz::NDArray> load_inputs(const lz::Graph& graph, const Options& options,
                                     MissingInput missing) {
  std::vector<lz::GraphNode> inputs;
  for (const std::size_t position : graph.inputs()) inputs.push_back(graph.node(position));

  // Names and paths may both have an equals sign, so the longest name that fits wins.
  std::map<std::string, std::string> files;
  for (const std::string& given : options.inputs) {
    std::string name;
    for (const lz::GraphNode& input : inputs) {
      if (given.starts_with(input.name + "=") && input.name.size() > name.size()) name = input.name;
    }
    if (name.empty())
      throw lz::Error("there is no input \"" + given.substr(0, given.find('=')) + "\"; " +
                      list_of(inputs));
    if (!files.emplace(name, given.substr(name.size() + 1)).second)
      throw lz::Error("the input \"" + name + "\" is given twice");
  }

  std::vector<lz::NDArray> arrays;
  for (const lz::GraphNode& input : inputs) {
    const auto file = files.find(input.name);
    if (file == files.end() && missing == MissingInput::IsAnError) {
      throw lz::Error("the input \"" + input.name + "\" is missing: give it as --input " +
                      input.name + "=FILE.npy; " + list_of(inputs));
    }
    if (file == files.end()) {
      arrays.push_back(made_up(input, arrays.size()));
      continue;
    }
    lz::NDArray array = lz::load_npy(file->second, lz::SourceLocation::unknown());
    // .npy has no bfloat16, so float32 stands for it, here and in outputs.
    if (input.dtype == lz::DType::BFloat16 && array.dtype() == lz::DType::Float32)
      array = array.astype(input.dtype);
    if (array.dtype() != input.dtype || array.shape() != input.shape) {
      throw lz::Error("the input \"" + input.name + "\" must be " +
                      type_of(input.dtype, input.shape) + ", but " + file->second + " holds " +
                      type_of(array.dtype(), array.shape()));
    }
    arrays.push_back(array);
  }
  lz::eval(arrays);
  return arrays;
}

}  // namespace cli
