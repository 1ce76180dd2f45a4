// Reads inputs from the files that --input names, or makes them up.
#include "inputs.hpp"

#include <algorithm>
#include <map>
#include <random>
#include <sstream>

namespace cli {
namespace {

using lz::onnx::Dimension;
using Sizes = std::map<std::string, std::int64_t>;

std::string type_of(const Input& input) {
  std::ostringstream text;
  text << input.dtype;
  if (!input.shape) return text.str();
  text << " of shape (";
  for (const char* comma = ""; const auto& [size, name] : *input.shape)
    text << std::exchange(comma, ",") << (size ? std::to_string(*size) : name.empty() ? "?" : name);
  text << (input.shape->size() == 1 ? ",)" : ")");
  return text.str();
}

std::string list_of(const std::vector<Input>& inputs) {
  std::string text = inputs.empty() ? "the graph has no inputs" : "the inputs are:";
  for (const Input& input : inputs) text += "\n  " + input.name + ": " + type_of(input);
  return text;
}

// Floats are standard normal. Integers are 0 or 1, which suits indices and masks alike. They are
// made on the host, so that the JIT is still cold when `bench` starts its clock.
lz::NDArray made_up(const lz::Shape& shape, lz::DType dtype, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(lz::zeros(shape).size());
  for (float& value : values)
    value = lz::is_floating(dtype) || lz::is_complex(dtype) ? normal(random)
                                                            : static_cast<float>(random() % 2);
  return lz::array(values, shape)
      .to(lz::Device::reference())
      .astype(dtype)
      .to(lz::default_device());
}

lz::NDArray read_input(const Input& input, const std::string& file) {
  lz::NDArray array = lz::load_npy(file, kNowhere);
  // .npy has no bfloat16, so float32 stands for it, here and in outputs.
  if (input.dtype == lz::DType::BFloat16 && array.dtype() == lz::DType::Float32)
    array = array.astype(input.dtype);
  const auto fits = [](const Dimension& axis, std::int64_t size) {
    return axis.size.value_or(size) == size;
  };
  if (array.dtype() == input.dtype &&
      (!input.shape || std::ranges::equal(*input.shape, array.shape(), fits)))
    return array;
  throw lz::Error("the input \"" + input.name + "\" must be " + type_of(input) + ", but " + file +
                  " holds " + type_of(input_like("", array.dtype(), array.shape())));
}

// Names and paths may both have an equals sign, so the longest name that fits wins.
std::map<std::string, lz::NDArray> read_given(const std::vector<Input>& inputs,
                                              const Options& options) {
  std::map<std::string, lz::NDArray> arrays;
  for (const std::string& given : options.inputs) {
    const Input* named = nullptr;
    for (const Input& input : inputs) {
      if (given.starts_with(input.name + "=") &&
          (named == nullptr || input.name.size() > named->name.size()))
        named = &input;
    }
    if (named == nullptr)
      throw lz::Error("there is no input \"" + given.substr(0, given.find('=')) + "\"; " +
                      list_of(inputs));
    if (arrays.contains(named->name))
      throw lz::Error("the input \"" + named->name + "\" is given twice");
    arrays.emplace(named->name, read_input(*named, given.substr(named->name.size() + 1)));
  }
  return arrays;
}

// The size of each named dimension: from --dim, from a given input, or else 1. A name may have two
// sizes, so --dim need not agree with the inputs that are given.
Sizes bind_dimensions(const std::vector<Input>& inputs, const Options& options,
                      const std::map<std::string, lz::NDArray>& given) {
  Sizes sizes;
  for (const Input& input : inputs) {
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const std::string& name = (*input.shape)[axis].name;
      if (name.empty()) continue;
      sizes.try_emplace(name, 1);
      if (given.contains(input.name)) sizes[name] = given.at(input.name).shape(axis);
    }
  }
  for (const auto& [name, size, is_range] : options.dimensions) {
    if (!sizes.contains(name))
      throw lz::Error("there is no dimension \"" + name + "\"; " + list_of(inputs));
    sizes[name] = size;
  }
  return sizes;
}

}  // namespace

Input input_like(const std::string& name, lz::DType dtype, const lz::Shape& shape) {
  std::vector<Dimension> axes;
  for (const std::int64_t size : shape) axes.push_back({size, ""});
  return {name, dtype, axes};
}

Arrays load_inputs(const std::vector<Input>& inputs, const Options& options, MissingInput missing) {
  const auto given = read_given(inputs, options);
  const Sizes sizes = bind_dimensions(inputs, options, given);
  lz::eval(given);
  Arrays arrays;
  for (const Input& input : inputs) {
    if (given.contains(input.name)) {
      arrays.push_back(given.at(input.name));
      continue;
    }
    if (missing == MissingInput::IsAnError || !input.shape) {
      throw lz::Error("the input \"" + input.name + "\" is missing: give it as --input " +
                      input.name + "=FILE.npy; " + list_of(inputs));
    }
    lz::Shape shape;
    for (const auto& [size, name] : *input.shape)
      shape.push_back(size ? *size : name.empty() ? 1 : sizes.at(name));
    if (missing == MissingInput::IsAPlaceholder) {
      arrays.push_back(lz::placeholder(input.name, shape, input.dtype, kNowhere));
    } else {
      lz::eval(arrays.emplace_back(made_up(shape, input.dtype, arrays.size())));
    }
  }
  return arrays;
}

}  // namespace cli
