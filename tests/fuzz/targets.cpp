// What libFuzzer calls, for the reader that LAZULI_FUZZ names. Whatever the bytes are, it must
// succeed or throw a lazuli::Error that is not an internal one.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <lazuli/lazuli.hpp>
#include <lazuli/onnx.hpp>
#include <map>
#include <string>

namespace lazuli::testing {
namespace {

using Path = std::filesystem::path;

bool is_small(const Graph& graph) {
  for (std::size_t i = 0; i < graph.size(); ++i) {
    double elements = 1;
    for (const std::int64_t size : graph.node(i).shape)
      elements *= static_cast<double>(std::max<std::int64_t>(size, 1));
    if (elements > 512) return false;
  }
  return graph.size() <= 256;
}

// What the verifier has accepted, the passes and the interpreter must take.
void exercise(const Graph& graph) {
  if (!is_small(graph)) return;
  std::vector<NDArray> inputs;
  for (const std::size_t position : graph.inputs())
    inputs.push_back(ones(graph.node(position).shape, graph.node(position).dtype));
  static_cast<void>(graph.after("all"));
  graph(inputs);
}

void read_text(const Path& path) {
  const Graph graph = Graph::load(path);
  try {
    if (Graph::parse(graph.text(), graph.tensors()).text() != graph.text()) std::abort();
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
  exercise(graph);
}

void read_model(const Path& path) {
  const onnx::Model model = onnx::load(path);
  std::vector<NDArray> inputs;
  for (const onnx::TensorInfo& input : model.inputs()) {
    Shape shape;
    for (const onnx::Dimension& axis : input.shape.value_or(std::vector<onnx::Dimension>()))
      shape.push_back(axis.size.value_or(2));
    inputs.push_back(ones(shape, input.dtype));
    if (inputs.back().size() > 4096) return;
  }
  exercise(model.graph(inputs));
}

// Some inputs are an index of shards.
void read_tensors(const Path& path) {
  static_cast<void>(TensorFile(path).metadata());
  static_cast<void>(load_safetensors(path));
}

const std::map<std::string, void (*)(const Path&)> kReaders{
    {"lz", read_text},
    {"npy", [](const Path& path) { static_cast<void>(to_string(load_npy(path))); }},
    {"npz", [](const Path& path) { static_cast<void>(load_npz(path)); }},
    {"safetensors", read_tensors},
    {"onnx", read_model}};

}  // namespace
}  // namespace lazuli::testing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace lazuli;
  static const auto read = testing::kReaders.at(std::getenv("LAZULI_FUZZ"));
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) < 0) std::abort();
  set_default_device(Device::reference());
  try {
    const ResourceScope scope({.memory_limit = 1 << 20});
    read("/proc/self/fd/" + std::to_string(file));
  } catch (const Error& error) {
    // Not with find: libFuzzer would learn the words from memcmp, for a message to quote.
    const std::string_view message = error.what(), internal = "internal error in lazuli";
    if (!std::ranges::search(message, internal).empty()) throw;
  }
  return 0;
}
