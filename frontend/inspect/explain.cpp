// Fills in a Report: from what the passes recorded, and from running the plan.
#include "lazuli/explain.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "backends/registry.hpp"
#include "frontend/driver/reuse.hpp"
#include "frontend/graph/graph_state.hpp"
#include "frontend/inspect/machine.hpp"
#include "frontend/inspect/reasons.hpp"
#include "frontend/inspect/report_state.hpp"
#include "frontend/lazy/record.hpp"
#include "ir/control.hpp"
#include "ir/print.hpp"
#include "lazuli/settings.hpp"
#include "passes/plan/make_plan.hpp"
#include "runtime/profile.hpp"

namespace lazuli {

using namespace frontend;
using detail::GraphState;
using detail::ReportState;
using ir::ValueId;
using Seconds = std::chrono::duration<double>;

namespace {

std::string source_lines(const ir::Node& node) {
  std::vector<std::string> lines;
  const auto add = [&](SourceLocation where) {
    if (where.line() > 0 && std::ranges::count(lines, cat(where)) == 0) lines.push_back(cat(where));
  };
  add(node.where);
  for (const ir::PostOp& post_op : node.post_ops) add(post_op.where);
  return join(lines, ", ");
}

// One, unless the graph shows that there are more.
std::uint64_t steps_of(const ir::Graph& graph, const ir::Node& control) {
  if (control.op != ir::Op::Scan) return 1;
  const ir::Node& count = graph[control.inputs[0]];
  const std::int64_t length = ir::length_of(control);
  if (count.op != ir::Op::Constant) return length == ir::kNoLength ? 1 : length;
  return ir::steps_taken(ir::from_bits<std::int64_t>(count.attributes.bits()), length,
                         control.attributes.loop());
}

std::uint64_t flops_of(const ir::Graph& graph, const ir::Node& node) {
  switch (class_of(node.op)) {
    case ir::OpClass::Elementwise: return node.op == ir::Op::Copy ? ir::Size(0) : node.size();
    case ir::OpClass::Reduce:
    case ir::OpClass::AlongAxis:
    case ir::OpClass::Scatter: return graph[node.inputs.back()].size();
    case ir::OpClass::Segments: return graph[node.inputs[0]].size();
    case ir::OpClass::Library:
    case ir::OpClass::Factorization:
      return static_cast<std::uint64_t>(2 * ir::multiply_adds(ir::library_call(graph, node)));
    case ir::OpClass::Contraction: {
      if (node.op == ir::Op::ConvWeights)
        return 2 * node.size() *
               (graph[node.inputs[1]].size() / graph[node.inputs[1]].shape.back());
      // Each element of a convolution's smaller side meets a share of the weights.
      const ir::Node& side = node.op == ir::Op::ConvTranspose ? graph[node.inputs[0]] : node;
      const std::int64_t depth = node.op == ir::Op::Matmul
                                     ? graph[node.inputs[0]].shape.back()
                                     : graph[node.inputs[1]].size() / side.shape.back();
      return 2 * side.size() * depth + node.size() * node.post_ops.size();
    }
    case ir::OpClass::Control: {
      const ir::Graph& body = ir::bodies_of(node)[0];
      std::uint64_t in_step = 0;
      for (const ir::Node& inner : body.nodes) in_step += flops_of(body, inner);
      return in_step * steps_of(graph, node);
    }
    default: return 0;
  }
}

// For each buffer of a step, how many of its elements the step reads or writes, at most.
using Touched = std::vector<std::int64_t>;

Touched touched_by(const ir::LoopProgram& program, std::size_t buffers) {
  Touched touched(buffers,
                  program.accesses.empty() ? ir::kMaxElements : 0);  // The interpreter has none.
  for (const ir::Access& access : program.accesses) {
    if (access.buffer == ir::kNoBuffer) continue;
    // A lookup moves with its indices too, which the strides do not show.
    touched[access.buffer] += program.reach(
        access.lookup_extent > 0 ? program.accesses[program.stores[0].access] : access);
  }
  return touched;
}

Touched touched_by(const ir::Contraction& product) {
  Touched touched{ir::element_count(product.a.shape), ir::element_count(product.b.shape)};
  for (const ir::Layout& operand : product.operands)
    touched.push_back(ir::element_count(operand.shape));
  touched.push_back(ir::element_count(product.shape));
  return touched;
}

Touched touched_by_views(const auto& work, std::size_t buffers) {
  Touched touched(buffers);
  ir::for_each_view(work, [&](int buffer, const ir::Layout& view) {
    std::int64_t reach = 1;
    for (std::size_t i = 0; i < view.shape.size(); ++i)
      reach *= view.strides[i] != 0 ? view.shape[i] : ir::Size(1);
    touched[buffer] += reach;
  });
  return touched;
}

// The elementwise ops that follow a product inside its kernel, whichever pass put them there.
std::vector<std::string> post_ops_of(const ir::Graph& graph, const ir::Printer& printer,
                                     const std::vector<ValueId>& computed) {
  std::vector<std::string> texts;
  std::set<ValueId> following;
  for (const ValueId id : computed) {
    const ir::Node& node = graph[id];
    const auto follows = [&](ValueId input) { return following.contains(input); };
    if (is_contraction(node.op)) {
      // What lies between two products is no epilogue.
      if (follows(node.inputs[0]) || follows(node.inputs[1])) texts.clear();
      std::ranges::move(printer.post_ops(id, true), std::back_inserter(texts));
    } else if (std::ranges::none_of(node.inputs, follows)) {
      continue;
    } else if (class_of(node.op) == ir::OpClass::Elementwise) {
      std::vector<ValueId> others(node.inputs.begin(), node.inputs.end());
      others.erase(std::ranges::find_if(others, follows));
      texts.push_back(cat(info(node.op).name, printer.operands(others, true)));
    }
    following.insert(id);
  }
  return texts;
}

std::uint64_t bytes_of(const ir::Plan& plan, const ir::Step& step) {
  if (step.is_copy && plan.slots[step.buffers[0]] == plan.slots[step.buffers.back()]) return 0;
  const std::size_t count = step.buffers.size();
  const auto touched = ir::match<Touched>(
      step.work, [&](const ir::LoopProgram& program) { return touched_by(program, count); },
      [](const ir::Contraction& product) { return touched_by(product); },
      [&](const ir::FusedProduct& work) { return touched_by_views(work, count); },
      [&](const ir::Attention& work) { return touched_by_views(work, count); },
      [&](const ir::AxisProblem&) { return Touched(count, ir::kMaxElements); },
      [&](const ir::Segments&) { return Touched(count, ir::kMaxElements); },
      [&](const ir::LibraryCall&) { return Touched(count, ir::kMaxElements); },
      [&](const ir::Exchange&) { return Touched(count, ir::kMaxElements); },
      [&](const ir::Control&) { return Touched(count, ir::kMaxElements); });
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < touched.size(); ++i) {
    const ir::Node& node = plan.graph[step.buffers[i]];
    if (plan.slots[step.buffers[i]].kind == ir::Slot::Kind::Private) continue;
    bytes += ir::least(touched[i], node.size()) * itemsize(node.dtype);
  }
  return bytes;
}

// The bytes that results and temporaries hold during each step.
std::vector<std::size_t> live_bytes(const ir::Plan& plan) {
  std::map<std::tuple<ir::Slot::Kind, std::size_t, std::size_t>, ValueId> tenants;
  std::vector<std::size_t> totals;
  std::size_t total = 0;
  for (const ir::Step& step : plan.steps) {
    const auto place = [&](ValueId id) {
      return std::tuple(plan.slots[id].kind, plan.slots[id].index, plan.slots[id].arena);
    };
    for (std::size_t i = step.first_written; i < step.buffers.size(); ++i) {
      const ValueId id = step.buffers[i];
      if (plan.slots[id].kind == ir::Slot::Kind::Private) continue;
      if (tenants.insert_or_assign(place(id), id).second) total += plan.graph[id].bytes();
    }
    totals.push_back(total);
    for (const ValueId id : step.buffers) {
      const auto tenant = tenants.find(place(id));
      const bool ends = plan.slots[id].kind == ir::Slot::Kind::Temporary &&
                        plan.last_step[id] + 1 == std::ssize(totals);
      if (!ends || tenant == tenants.end() || tenant->second != id) continue;
      total -= plan.graph[id].bytes();
      tenants.erase(tenant);
    }
  }
  return totals;
}

// The median over as many runs as fit in a fraction of a second.
void time_kernels(Report& report, std::span<const runtime::Binding> bindings) {
  constexpr std::size_t kFewestRuns = 3;
  constexpr std::size_t kMostRuns = 200;
  const ReportState& state = ReportState::of(report);
  std::vector<std::vector<double>> times(report.kernels.size());
  // Ranks have clocks of their own, and must all make as many runs.
  const bool has_ranks =
      std::ranges::any_of(state.executable->plan().graph.nodes, ir::is_collective, &ir::Node::op);
  const auto deadline = runtime::Clock::now() + std::chrono::milliseconds(has_ranks ? 0 : 300);
  for (std::size_t run = 0;
       run < kFewestRuns || (run < kMostRuns && runtime::Clock::now() < deadline); ++run) {
    for (std::vector<double>& kernel : times) kernel.push_back(0);
    // The times are asked for afterwards, so that a device need not wait between its kernels.
    std::vector<runtime::Timing> timings;
    static_cast<void>(state.executable->run(
        bindings, {},
        [&](auto, auto, const runtime::Timing& timing) { timings.push_back(timing); }));
    for (std::size_t step = 0; step < timings.size(); ++step) {
      times[state.kernel_of_step[step]].back() += Seconds(timings[step]().duration).count();
    }
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    std::ranges::sort(times[i]);
    report.kernels[i].seconds = times[i][times[i].size() / 2];
  }
}

// The step that stands for the kernel which starts at `first`: the largest piece of a
// concatenation or an update, or else the last step, since those before it only prepare for that.
std::size_t main_step(const ir::Plan& plan, std::size_t first) {
  const auto points = [&](std::size_t step) {
    return plan.steps[step].is_copy
               ? 0
               : std::int64_t{ir::element_count(ir::loop_in(plan.steps[step].work)->extents())};
  };
  const bool has_pieces =
      class_of(plan.graph[plan.steps[first].buffers.back()].op) == ir::OpClass::Assemble;
  std::size_t chosen = first;
  for (std::size_t step = first + 1;
       step < plan.steps.size() && plan.steps[step].kernel == plan.steps[first].kernel; ++step) {
    if (!has_pieces || points(step) >= points(chosen)) chosen = step;
  }
  return chosen;
}

std::string implementation_of(const runtime::Executable& executable, std::size_t number) {
  const ir::Step& step = executable.plan().steps[number];

  return cat(executable.kernel(number).implementation(),
             step.tile && !step.tile->runs_once
                 ? cat(", on each of ", executable.plan().band_of(step).tiles(), " tiles")
                 : "",
             step.runs_beside_next ? ", on one thread beside the next kernel" : "",
             step.choice.reason.empty() ? "" : "; ", step.choice.reason);
}

std::string code_of(const ReportState& state, std::size_t kernel, runtime::CodeForm form) {
  if (kernel >= state.kernel_numbers.size()) {
    Site{"Report"}.fail("there is no kernel ", kernel, " among its ", state.kernel_numbers.size());
  }
  std::vector<std::string> pieces;
  const auto [first, last] = std::ranges::equal_range(state.kernel_of_step, kernel);
  for (auto step = first; step != last; ++step) {
    std::string piece = state.executable->kernel(step - state.kernel_of_step.begin()).code(form);
    if (std::ranges::count(pieces, piece) == 0) pieces.push_back(std::move(piece));
  }
  std::string code;
  for (const std::string& piece : pieces) code += piece;
  return code;
}

// The ops of a loop that is one kernel, indented below it.
void add_body_ops(const ir::Node& control, const std::string& indent, KernelReport& kernel) {
  for (const ir::Graph& body : ir::bodies_of(control)) {
    const ir::Printer printer(body);
    for (ValueId id = 0; id < body.size(); ++id) {
      if (body[id].op == ir::Op::Constant) continue;
      kernel.ops.push_back(
          {indent + printer.summary(id), is_leaf(body[id].op) ? "" : source_lines(body[id])});
      if (is_control(body[id].op)) add_body_ops(body[id], indent + "  ", kernel);
    }
    kernel.ops.push_back({cat(indent, "return", printer.operands(body.outputs, true)), ""});
  }
}

std::vector<KernelReport> describe_bodies(const runtime::Kernel& kernel);

// A report for each kernel that has steps. `seconds` is empty, or has the time of each step.
std::vector<KernelReport> describe_plan(const runtime::Executable& executable,
                                        std::span<const ir::Parameter> parameters,
                                        std::span<const double> seconds = {}) {
  const ir::Plan& plan = executable.plan();
  const ir::Graph& graph = plan.graph;
  const ir::Printer printer(graph, parameters);
  const std::vector<std::vector<ValueId>> roots = ir::kernel_roots(graph);
  std::vector<ir::KernelValues> values;
  values.reserve(roots.size());
  for (const std::vector<ValueId>& stored : roots)
    values.push_back(ir::kernel_values(graph, stored));
  const Reasons reasons(plan, printer, parameters, values);
  const std::vector<std::size_t> live = live_bytes(plan);

  std::vector<KernelReport> kernels;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const int number = plan.steps[i].kernel;
    if (i == 0 || plan.steps[i - 1].kernel != number) {
      KernelReport& kernel = kernels.emplace_back();
      kernel.name = ir::kernel_name(graph, roots[number]);
      const std::size_t shown = main_step(plan, i);
      kernel.backend = plan.steps[shown].choice.method.backend;
      kernel.implementation = implementation_of(executable, shown);
      kernel.post_ops = post_ops_of(graph, printer, values[number].computed);

      for (const ValueId id : values[number].computed) {
        if (graph[ir::strip_reshapes(graph, id)].op == ir::Op::Constant)
          continue;  // Shown in place.
        kernel.ops.push_back({printer.summary(id), source_lines(graph[id])});
        kernel.flops += flops_of(graph, graph[id]);
        if (graph[id].boundary == ir::Boundary::InRegisters) add_body_ops(graph[id], "  ", kernel);
      }
      kernel.boundary_reason =
          join(roots[number], "\n", [&](ValueId root) { return reasons.why_stored(root); });
      kernel.body = describe_bodies(executable.kernel(i));
      for (const KernelReport& inner : kernel.body)
        kernel.bytes += inner.bytes * steps_of(graph, graph[graph[roots[number][0]].inputs[0]]);
    }
    KernelReport& kernel = kernels.back();
    kernel.bytes += bytes_of(plan, plan.steps[i]);
    kernel.live_bytes = std::max(kernel.live_bytes, live[i]);
    if (!seconds.empty()) kernel.seconds = kernel.seconds.value_or(0) + seconds[i];
  }
  return kernels;
}

std::vector<KernelReport> describe_bodies(const runtime::Kernel& kernel) {
  std::vector<KernelReport> all;
  for (const runtime::BodyProfile& body : kernel.bodies())
    std::ranges::move(describe_plan(*body.executable, {}, body.seconds), std::back_inserter(all));
  return all;
}

}  // namespace

Report ReportState::describe(std::shared_ptr<const runtime::Executable> executable,
                             std::vector<ir::Parameter> parameters, Device device) {
  auto state = std::make_shared<ReportState>(
      ReportState{std::move(executable), std::move(parameters), device, {}, {}});
  const ir::Plan& plan = state->executable->plan();
  Report report;
  report.kernels = describe_plan(*state->executable, state->parameters);
  // The states and the temporaries of bodies lie in the scratch memory.
  const bool has_bodies = std::ranges::any_of(plan.graph.nodes, ir::is_control, &ir::Node::op);
  report.peak_bytes = plan.peak_bytes() + (has_bodies ? state->executable->scratch_bytes() : 0);
  for (const ir::Step& step : plan.steps) {
    std::vector<int>& numbers = state->kernel_numbers;
    if (numbers.empty() || numbers.back() != step.kernel) numbers.push_back(step.kernel);
    state->kernel_of_step.push_back(numbers.size() - 1);
  }
  report.state_ = std::move(state);
  return report;
}

void frontend::add_compile_stages(Report& report, const runtime::Recording& recording) {
  std::vector<Report::Stage>& stages = report.compile_stages;
  const auto stage_named = [&](std::string_view name) -> Report::Stage& {
    const auto found = std::ranges::find(stages, name, &Report::Stage::name);
    return found != stages.end() ? *found : stages.emplace_back(std::string(name));
  };
  for (const runtime::Event& event : recording.events()) {
    if (event.thread != runtime::thread_number() || event.category == runtime::kKernelEvent ||
        event.category == runtime::kBodyEvent)
      continue;
    stage_named(event.name).seconds += Seconds(event.timing().duration).count();
  }
  // The generator is listed even if all of its code was cached.
  if (const Device device = ReportState::of(report).device; device != Device::reference())
    stage_named(passes::loop_backend(*backends::backend_of(device, 1)));
}

Report ReportState::compile(const ir::Graph& graph, const std::vector<ir::Parameter>& parameters,
                            Device device, const PlanSettings& settings) {
  std::optional<runtime::Recording> recording(std::in_place);
  Report report = describe(compile_graph(graph, device, settings), parameters, device);
  add_compile_stages(report, *recording);
  recording.reset();
  report.sizes = served_sizes(graph, device, settings, parameters);
  return report;
}

std::string Report::llvm_ir(std::size_t kernel) const {
  return code_of(*state_, kernel, runtime::CodeForm::LlvmIr);
}
std::string Report::assembly(std::size_t kernel) const {
  return code_of(*state_, kernel, runtime::CodeForm::Assembly);
}

std::string Report::opencl_source(std::size_t kernel) const {
  return code_of(*state_, kernel, runtime::CodeForm::OpenCl);
}

Report explain(const Graph& graph) {
  const ir::Module& module = GraphState::of(graph)->module;
  return ReportState::compile(module.graph, module.parameters, default_device(),
                              PlanSettings::current());
}

Report explain(const Graph& graph, const std::vector<NDArray>& inputs, SourceLocation where) {
  const Operation operation("explain", where);
  const GraphState& state = *GraphState::of(graph);
  const auto [device, bindings] = state.bind(inputs);
  const PlanSettings settings = PlanSettings::current();
  Report report =
      ReportState::compile(state.module.graph, state.module.parameters, device, settings);
  {
    // oneDNN makes its kernels in the first run, and those for packed weights in the second.
    const runtime::Recording recording;
    for (int run = 0; run < 2; ++run)
      static_cast<void>(ReportState::of(report).executable->run(bindings, {}));
    add_compile_stages(report, recording);
  }
  time_kernels(report, bindings);
  // A product knows only now whether its weights were packed.
  const ReportState& plan = ReportState::of(report);
  for (std::size_t kernel = 0; kernel < report.kernels.size(); ++kernel) {
    const auto first = std::ranges::lower_bound(plan.kernel_of_step, kernel);
    report.kernels[kernel].implementation = implementation_of(
        *plan.executable, main_step(plan.executable->plan(), first - plan.kernel_of_step.begin()));
    report.kernels[kernel].body =
        describe_bodies(plan.executable->kernel(first - plan.kernel_of_step.begin()));
  }
  const Device measured = device == Device::reference() ? backends::first_device() : device;
  report.limits = raised_to_reach(machine_limits(measured, settings.threads), report.kernels);
  return report;
}

}  // namespace lazuli
