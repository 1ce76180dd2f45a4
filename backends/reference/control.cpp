#include "backends/reference/control.hpp"

#include <algorithm>

#include "backends/reference/reference.hpp"
#include "ir/control.hpp"

namespace lazuli::reference {
namespace {

using ir::Node;
using Bytes = std::vector<std::byte>;

bool is_true(const std::byte* condition) { return *condition != std::byte{0}; }

void run_loop(const ir::Graph& graph, const Node& loop, std::span<const std::byte* const> operands,
              std::byte* results) {
  const ir::LoopForm form = loop.attributes.loop();
  const bool is_scan = loop.op == ir::Op::Scan;
  const std::int64_t length = ir::length_of(loop);
  const std::int64_t steps = ir::steps_taken(
      is_scan ? *reinterpret_cast<const std::int64_t*>(operands[0]) : INT64_MAX, length, form);
  const auto bytes_of = [&](std::size_t k) -> std::size_t { return graph[loop.inputs[k]].bytes(); };
  std::fill_n(results, bytes_for(loop), std::byte{0});
  std::vector<const std::byte*> parameters(operands.begin(), operands.end());
  for (std::size_t j = 0; j < form.states; ++j) {
    parameters[1 + j] = results + start_of_result(loop, j);
    std::copy_n(operands[1 + j], bytes_of(1 + j), results + start_of_result(loop, j));
  }
  bool goes_on = is_scan || is_true(operands[0]);
  for (std::int64_t step = 0; step < steps && goes_on; ++step) {
    const std::int64_t counter = form.is_reversed ? steps - 1 - step : step;
    parameters[0] = reinterpret_cast<const std::byte*>(&counter);
    for (std::size_t k = form.first_slice(); k < form.first_captured(); ++k)
      parameters[k] = operands[k] + counter * (bytes_of(k) / length);
    const std::vector<Bytes> outputs = run_body(ir::bodies_of(loop)[0], parameters);
    for (std::size_t i = 0; i < ir::result_count(loop); ++i) {
      const std::size_t row = i < form.states ? 0 : counter;
      std::ranges::copy(outputs[i], results + start_of_result(loop, i) + row * outputs[i].size());
    }
    goes_on = is_scan || is_true(outputs.back().data());
  }
}

}  // namespace

std::size_t start_of_result(const Node& control, std::size_t index) {
  std::size_t start = 0;
  for (std::size_t i = 0; i < index; ++i)
    start += ir::round_up<std::size_t>(ir::result_of(control, 0, i).bytes(), ir::kCacheLineBytes);
  return start;
}

std::vector<Bytes> run_body(const ir::Graph& body, std::span<const std::byte* const> parameters) {
  std::vector<std::byte*> data(body.nodes.size());
  for (ir::ValueId id = 0; id < body.size(); ++id) {
    const Node& node = body[id];
    if (!is_leaf(node.op)) continue;
    const void* given = node.attributes.words().data();
    if (node.op != ir::Op::Constant) given = parameters[ir::parameter_of(node)];
    data[id] = static_cast<std::byte*>(const_cast<void*>(given));
  }
  std::vector<Bytes> outputs;
  outputs.reserve(body.outputs.size());
  for (const ir::ValueId id : body.outputs) {
    Bytes& own = outputs.emplace_back(body[id].bytes());
    if (data[id] == nullptr) data[id] = own.data();
  }
  interpret(body, data);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::byte* found = data[body.outputs[i]];
    if (found != outputs[i].data()) std::copy_n(found, outputs[i].size(), outputs[i].data());
  }
  return outputs;
}

std::size_t bytes_for(const Node& node) {
  if (has_results(node.op)) return start_of_result(node, ir::result_count(node));
  return node.bytes();
}

void evaluate_control(const ir::Graph& graph, const Node& node,
                      std::span<const std::byte* const> operands, std::byte* result) {
  if (node.op == ir::Op::Result) {
    std::copy_n(operands[0] + start_of_result(graph[node.inputs[0]], node.attributes.index()),
                bytes_for(node), result);
  } else if (is_loop(node.op)) {
    run_loop(graph, node, operands, result);
  } else {
    const bool takes_second = node.op == ir::Op::Cond && !is_true(operands[0]);
    const std::vector<Bytes> outputs =
        run_body(ir::bodies_of(node)[takes_second ? 1 : 0], operands);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      std::ranges::copy(outputs[i], result + start_of_result(node, i));
  }
}

}  // namespace lazuli::reference
