#include "frontend/inspect/check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "backends/reference/control.hpp"
#include "backends/reference/library.hpp"
#include "backends/reference/reference.hpp"
#include "frontend/graph/graph_state.hpp"
#include "frontend/inspect/report_state.hpp"
#include "frontend/lazy/record.hpp"
#include "ir/control.hpp"
#include "ir/print.hpp"

namespace lazuli::frontend {
namespace {

using detail::ReportState;
using ir::ValueId;
using Bytes = std::vector<std::byte>;

// Relative to the larger of an element and the mean magnitude, since cancellation leaves a small
// element with the rounding error of its large terms.
double tolerance(DType dtype) {
  return itemsize(dtype) == 2 ? 2e-2 : itemsize(dtype) == 4 ? 1e-4 : 1e-10;
}

// Where `actual` differs from `expected`, if it does. `precision` is the narrowest float behind it.
std::optional<std::string> difference(const ir::Node& node, const std::byte* actual,
                                      const std::byte* expected, DType precision) {
  if (is_complex(node.dtype))
    return difference(ir::as_pairs(node), actual, expected, ir::part_type(precision));
  const auto element = [&](const std::byte* data, std::int64_t i) {
    ir::Bits bits = 0;
    std::memcpy(&bits, data + i * itemsize(node.dtype), itemsize(node.dtype));
    return bits;
  };
  const std::int64_t size = node.size();
  double typical = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    const auto value = ir::decode<double>(element(expected, i), node.dtype);
    if (std::isfinite(value)) typical += std::abs(value) / static_cast<double>(size);
  }
  std::int64_t count = 0;
  std::string first;
  for (std::int64_t i = 0; i < size; ++i) {
    const ir::Bits got = element(actual, i);
    const ir::Bits want = element(expected, i);
    if (got == want) continue;
    const auto a = ir::decode<double>(got, node.dtype);
    const auto b = ir::decode<double>(want, node.dtype);
    const bool is_close = std::isfinite(b) &&
                          std::abs(a - b) <= tolerance(precision) * std::max(std::abs(b), typical);
    if (is_floating(node.dtype) && (is_close || (std::isnan(a) && std::isnan(b)))) continue;
    if (count++ > 0) continue;
    first = cat("element ", i, " is ", ir::format_number(got, node.dtype),
                ", and the reference has ", ir::format_number(want, node.dtype));
  }
  if (count == 0) return std::nullopt;
  return cat(count, " of ", size, " elements differ; ", first);
}

template <class Ids>
DType narrowest_float(const ir::Graph& graph, const Ids& ids) {
  DType narrowest = DType::Float64;
  const std::function<void(const ir::Node&)> take_in = [&](const ir::Node& node) {
    if (is_floating(node.dtype) && itemsize(node.dtype) < itemsize(narrowest))
      narrowest = node.dtype;
    if (!is_control(node.op)) return;
    for (const ir::Graph& body : ir::bodies_of(node)) std::ranges::for_each(body.nodes, take_in);
  };
  for (const ValueId id : ids) take_in(graph[id]);
  return narrowest;
}

std::vector<runtime::Binding> on_host(std::span<const runtime::Binding> inputs) {
  std::vector<runtime::Binding> copies;
  for (const runtime::Binding& input : inputs) copies.push_back({runtime::on_host(input.storage)});
  return copies;
}

// Keeps its own copy of what each kernel wrote. So a buffer that is overwritten too early shows up
// in the kernel that reads it.
class KernelChecker {
 public:
  KernelChecker(const Report& report, std::span<const runtime::Binding> inputs)
      : report_(report),
        state_(ReportState::of(report)),
        plan_(state_.executable->plan()),
        inputs_(on_host(inputs)),
        roots_(ir::kernel_roots(plan_.graph)) {}

  void after_step(std::size_t number, std::span<const runtime::Buffer> buffers) {
    const ir::Step& step = plan_.steps[number];
    touched_.insert(step.buffers.begin(), step.buffers.end());
    const bool ends_kernel =
        number + 1 == plan_.steps.size() || plan_.steps[number + 1].kernel != step.kernel;
    if (!result.passed || !ends_kernel) return;

    std::map<ValueId, Bytes> expected = interpret(roots_[step.kernel]);
    const DType precision =
        narrowest_float(plan_.graph, ir::kernel_values(plan_.graph, roots_[step.kernel]).computed);
    std::vector<std::pair<ValueId, std::optional<std::string>>> faults;
    for (std::size_t i = step.first_written; i < buffers.size(); ++i) {
      const ValueId id = step.buffers[i];
      const ir::Node& node = plan_.graph[id];
      Bytes& actual = written_[id];
      if (buffers[i].block == nullptr) {  // It is private to a band, so its readers answer for it.
        actual = expected[id];
        continue;
      }
      actual.resize(node.bytes());
      buffers[i].block->read(buffers[i].offset, actual);
      faults.emplace_back(id, difference(node, actual.data(), expected[id].data(), precision));
    }
    for (const auto& [id, fault] : faults) {
      if (fault && result.passed && !has_small_residual(step, expected, precision))
        blame(number, id, *fault);
    }
    for (const ValueId id : std::exchange(touched_, {})) {
      if (std::cmp_less_equal(plan_.last_step[id], number)) written_.erase(id);
    }
  }

  CheckResult result;

 private:
  [[nodiscard]] const std::byte* known(ValueId id) const {
    const ir::Node& node = plan_.graph[id];
    if (node.op == ir::Op::Input) return inputs_[node.attributes.parameter()].storage->data();
    if (node.op == ir::Op::Constant)
      return reinterpret_cast<const std::byte*>(node.attributes.words().data());
    const auto found = written_.find(id);
    return found != written_.end() ? found->second.data() : nullptr;
  }

  [[nodiscard]] std::map<ValueId, Bytes> interpret(const std::vector<ValueId>& roots) const {
    std::map<ValueId, Bytes> values;
    for (std::vector<ValueId> open = roots; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      if (known(id) != nullptr || !values.try_emplace(id).second ||
          reference::bytes_for(plan_.graph[id]) == 0)
        continue;
      open.insert(open.end(), plan_.graph[id].inputs.begin(), plan_.graph[id].inputs.end());
    }
    for (auto& [id, bytes] : values) {
      const ir::Node& node = plan_.graph[id];
      if (reference::bytes_for(node) == 0) continue;
      std::vector<const std::byte*> operands;
      for (const ValueId input : node.inputs)
        operands.push_back(known(input) ? known(input) : values.at(input).data());
      bytes.resize(reference::bytes_for(node));
      reference::evaluate(plan_.graph, node, operands, bytes.data());
    }
    return values;
  }

  // Factors are not unique, and a solution is as uncertain as its matrix is ill-conditioned. So
  // those may differ from the reference's, if they give their operands back.
  [[nodiscard]] bool has_small_residual(const ir::Step& step,
                                        const std::map<ValueId, Bytes>& interpreted,
                                        DType precision) const {
    const ir::Graph* graph = &plan_.graph;
    const ir::Node* call = &plan_.graph[step.buffers.back()];
    if (call->op == ir::Op::Result) call = &plan_.graph[call->inputs[0]];
    std::vector<const std::byte*> buffers;
    for (const ValueId input : call->inputs)
      buffers.push_back(known(input) != nullptr ? known(input) : interpreted.at(input).data());
    std::vector<Bytes> operands;
    if (call->op == ir::Op::Checkpoint && call->boundary == ir::Boundary::InRegisters) {
      graph = ir::bodies_of(*call).data();
      call = &*std::ranges::find_if(graph->nodes, ir::is_library, &ir::Node::op);
      const ir::Graph before{
          {graph->nodes.data(), call}, {call->inputs.begin(), call->inputs.end()}, {}};
      operands = reference::run_body(before, buffers);
      buffers.clear();
      for (const Bytes& operand : operands) buffers.push_back(operand.data());
    }
    if (!is_library(call->op)) return false;
    for (const ValueId id : std::span(step.buffers).subspan(step.first_written))
      buffers.push_back(written_.at(id).data());
    return reference::residual(*graph, *call, buffers).value_or(HUGE_VAL) <=
           tolerance(precision) / 10;
  }

  void blame(std::size_t step, ValueId value, const std::string& fault) {
    const std::size_t number = state_.kernel_of_step[step];
    const KernelReport& kernel = report_.kernels[number];
    result = {false, number,
              cat("kernel ", number, " (", kernel.name, ", ", kernel.backend,
                  ") differs from the reference in ",
                  ir::Printer(plan_.graph, state_.parameters).name(value), ": ", fault)};
    for (const KernelReport::Op& op : kernel.ops)
      result.message += cat("\n  ", op.text, op.source.empty() ? "" : "  # ", op.source);
  }

  const Report& report_;
  const ReportState& state_;
  const ir::Plan& plan_;
  std::vector<runtime::Binding> inputs_;
  std::vector<std::vector<ValueId>> roots_;

  std::map<ValueId, Bytes> written_;
  std::set<ValueId> touched_;  // By the steps of the current kernel.
};

// Interprets the graph before and after the passes. Only if those differ is each pass tried.
CheckResult check_passes(const ir::Graph& recorded, const ir::Graph& optimised,
                         std::span<const runtime::Binding> inputs, Device device,
                         const PlanSettings& settings) {
  const runtime::Results expected = reference::make_executable(recorded)->run(inputs, {});
  const auto fault_in = [&](const ir::Graph& graph) -> std::optional<std::string> {
    const runtime::Results actual = reference::make_executable(graph)->run(inputs, {});
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const ir::Node& output = graph[graph.outputs[i]];
      if (const auto fault =
              difference(output, actual[i]->data(), expected[i]->data(), output.dtype)) {
        return cat("output ", i, ": ", *fault);
      }
    }
    return std::nullopt;
  };
  CheckResult result;
  if (!fault_in(optimised)) return result;
  optimise(recorded, device, settings, [&](const passes::Pass& pass, const ir::Graph& graph) {
    if (!result.passed) return;
    if (const auto fault = fault_in(graph))
      result = {false, std::nullopt, cat("the pass ", pass.name, " changes ", *fault)};
  });
  return result;
}

// Rounding adds up from step to step, without bound in a chaotic system, and the interpreter is
// slow.
constexpr std::int64_t kCheckedSteps = 8;

ir::Graph with_short_loops(ir::Graph graph) {
  for (ir::Node& node : graph.nodes) {
    if (!is_control(node.op)) continue;
    ir::change_bodies(node, with_short_loops);
    if (!is_loop(node.op)) continue;
    ir::LoopForm form = node.attributes.loop();
    form.limit = ir::steps_taken(kCheckedSteps, ir::kNoLength, form);
    node.attributes =
        ir::Attributes::of_loop(form).with_bodies(ir::make_bodies(ir::bodies_of(node)));
  }
  return graph;
}

}  // namespace

CheckResult check_kernels(const Report& report, std::span<const runtime::Binding> inputs) {
  // The first run only meets the weights. Later runs use the packed ones, so it is those that
  // count.
  static_cast<void>(ReportState::of(report).executable->run(inputs, {}));
  KernelChecker checker(report, inputs);
  static_cast<void>(ReportState::of(report).executable->run(
      inputs, {},
      [&](std::size_t step, std::span<const runtime::Buffer> buffers, const auto& /*timing*/) {
        checker.after_step(step, buffers);
      }));
  return checker.result;
}

}  // namespace lazuli::frontend

lazuli::CheckResult lazuli::check(const Graph& graph, const std::vector<NDArray>& inputs,
                                  SourceLocation where) {
  using namespace frontend;
  const Operation operation("check", where);
  const ir::Module& module = detail::GraphState::of(graph)->module;
  const auto [device, bindings] = detail::GraphState::of(graph)->bind(inputs);
  const PlanSettings settings = PlanSettings::current();
  const ir::Graph checked = with_short_loops(module.graph);
  const Report report = ReportState::compile(checked, module.parameters, device, settings);
  CheckResult result = check_kernels(report, bindings);
  if (result.passed)
    result = check_passes(checked, ReportState::of(report).executable->plan().graph,
                          on_host(bindings), device, settings);
  if (result.passed) {
    const std::size_t count = report.kernels.size();
    result.message = cat("the passes and ", count, count == 1 ? " kernel" : " kernels",
                         " agree with the reference");
    if (std::ranges::any_of(checked.nodes, ir::is_loop, &ir::Node::op))
      result.message += cat(", over at most ", kCheckedSteps, " steps of each loop");
  }
  return result;
}
