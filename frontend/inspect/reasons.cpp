#include "frontend/inspect/reasons.hpp"

#include <algorithm>
#include <map>

namespace lazuli::frontend {
namespace {

using ir::ValueId;

// What follows "%5 is stored: ".
std::string_view sentence(ir::Boundary boundary) {
  switch (boundary) {
    using enum ir::Boundary;
    case None:
    case InRegisters:
    case State:
    case InsideProduct: return "";
    case Controlled: return "a loop or a branch leaves its results in buffers.";
    case ControlOperand: return "a loop or a branch reads its operands from buffers.";
    case Called:
      return "an FFT, a solve or a factorisation is precompiled code that writes whole buffers.";
    case Segmented:
      return "the ends of its segments come from data, so it is a kernel of its own. The work that "
             "gives its terms is fused.";
    case Quantized:
      return "a quantised product reads its integers, scales and zero points from buffers. "
             "There is nothing to change.";
    case Output: return "it is an output.";
    case FusionOff: return "loop fusion is switched off.";
    case Operand: return "that op reads its operands from buffers.";
    case AlongAxis:
      return "a scan, a sort or a scatter needs a whole axis at once, so it is a kernel of its "
             "own.";
    case Exchanged: return "it arrives from the other ranks in a message.";
    case GatherSource:
      return "the positions that are read depend on data. To fuse this work, index first and "
             "compute "
             "afterwards.";
    case Assembled:
      return "a separate loop writes each of its pieces. To fuse later ops, apply them to the "
             "pieces.";
    case Patch:
      return "it is a small update. Computing it first lets the large array be changed in place.";
    case Shared:
      return "several kernels need it, and storing it is cheaper than computing it in each. Its "
             "uses share "
             "a kernel only if they have the same shape and no matmul lies between them.";
    case Repeated:
      return "a broadcast or overlapping views read each element several times, and storing it is "
             "cheaper "
             "than computing it each time. There is nothing to change.";
    case ReductionShape:
      return "it is a reduction, and it is not read once for each row. A reduction fuses with an "
             "op that "
             "has the shape of its result, or that broadcasts it back over the reduced axes. On "
             "the CPU, a short one also fuses with another reduction, where that is faster.";
    case Reshape:
      return "it is reshaped or sliced in a way that strides cannot describe. To avoid the copy, "
             "reshape "
             "before you transpose, slice or broadcast.";
    case Strides:
      return "there is no fast kernel for the layout of this view, so it is copied. In oneDNN, a "
             "matmul needs "
             "one of "
             "the last two axes to be contiguous, and no axis reversed or broadcast. A convolution "
             "needs "
             "its channels last.";
    case KernelFull:
      return "the kernel that reads it has reached its limit of ops or buffers. If there are many "
             "similar "
             "operands, stack them into one array and reduce over it.";
    case Cache:
      return "it is a cache, and an output. It is kept with its growing axis first, so that the "
             "next call can add to it in place.";
    case LongRows:
      return "a reduction makes several passes over rows that are too long for the cache, and each "
             "would compute it again. There is nothing to change.";
    case NoPostOp:
      return "the next op cannot be fused into a matmul or a convolution. Generated code for the "
             "CPU fuses any elementwise work that reads each element once, unless a reduction's "
             "loop has taken that work. oneDNN and OpenCL fuse +, -, *, division by another value, "
             "relu, gelu, silu, sigmoid, tanh, sqrt, abs, neg and round.";
    // It follows the list of the uses.
    case SeveralUses:
      return "so the ops that follow cannot be fused into the kernel that computes it.";
    case Enlarged:
      return "the next op broadcasts it to a larger shape, so that op cannot be fused. Put the ops "
             "that "
             "keep its shape first.";
    case OperandLayout:
      return "the other operand of the next op is a strided view, so that op cannot be fused. "
             "Evaluate "
             "that operand first.";
    case CheaperInLoop:
      return "a reduction follows, and the arithmetic before it is cheaper in the reduction's "
             "loop. There "
             "is nothing to change.";
    case Refused:
      return "the backend has no fast kernel that includes the next op. oneDNN fuses float32 ops "
             "whose other operand is a number, a row or a whole array.";
  }
  return "";
}

// For each value, whether it can differ from one call to the next.
std::vector<bool> find_varying(const ir::Graph& graph, std::span<const ir::Parameter> parameters) {
  std::vector<bool> varies;
  for (const ir::Node& node : graph.nodes) {
    const bool is_input = node.op == ir::Op::Input &&
                          (parameters.empty() || parameters[node.attributes.parameter()].kind ==
                                                     ir::Parameter::Kind::Input);
    varies.push_back(is_input || node.op == ir::Op::Scalar ||
                     std::ranges::any_of(node.inputs, [&](ValueId id) { return varies[id]; }));
  }
  return varies;
}

// For each stored value, the first op of another kernel that needs it: the neighbour that it did
// not merge with.
std::vector<ValueId> first_readers(const ir::Graph& graph,
                                   const std::vector<ir::KernelValues>& kernels) {
  std::vector<ValueId> readers(graph.nodes.size(), ir::kNoValue);
  for (const ir::KernelValues& kernel : kernels) {
    std::map<ValueId, ValueId> seen_through;  // A view, and the value behind it.
    for (const ValueId read : kernel.read) seen_through[read] = read;
    for (const ValueId id : kernel.computed) {
      for (const ValueId input : graph[id].inputs) {
        const auto behind = seen_through.find(input);
        if (behind == seen_through.end()) continue;
        if (class_of(graph[id].op) == ir::OpClass::View && !graph[id].is_stored()) {
          seen_through[id] = behind->second;
        } else if (readers[behind->second] == ir::kNoValue) {
          readers[behind->second] = id;
        }
      }
    }
  }
  return readers;
}

}  // namespace

Reasons::Reasons(const ir::Plan& plan, const ir::Printer& printer,
                 std::span<const ir::Parameter> parameters,
                 const std::vector<ir::KernelValues>& kernels)
    : plan_(plan),
      printer_(printer),
      first_readers_(first_readers(plan.graph, kernels)),
      users_(plan.graph.nodes.size()),
      varies_(find_varying(plan.graph, parameters)) {
  const ir::Graph& graph = plan.graph;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (ir::strip_reshapes(graph, id) != id) continue;
    for (const ValueId input : graph[id].inputs)
      users_[ir::strip_reshapes(graph, input)].push_back(id);
  }
  for (const ValueId id : graph.outputs) users_[ir::stored_form(graph, id)].push_back(ir::kNoValue);
}

std::string Reasons::why_stored(ValueId value) const {
  const ir::Graph& graph = plan_.graph;
  const bool is_private = plan_.slots[value].kind == ir::Slot::Kind::Private;
  std::string text = cat(printer_.name(value),
                         is_private ? " is kept in the cache, a tile at a time," : " is stored");
  const ir::Boundary boundary = graph[value].boundary;
  // What ends a chain of post-ops may be a view.
  const bool names_user = boundary == ir::Boundary::NoPostOp && users_[value].size() == 1;
  if (const ValueId reader = names_user ? users_[value][0] : first_readers_[value];
      reader != ir::kNoValue) {
    text += cat(" for the ", info(graph[reader].op).name);
    if (graph[reader].where.line() > 0) text += cat(" at ", graph[reader].where);
  }
  return cat(text, ": ", boundary == ir::Boundary::SeveralUses ? describe_uses(value) : "",
             sentence(boundary),
             varies_[value] || boundary == ir::Boundary::Output
                 ? ""
                 : " It is the same on every call, so evaluate it once beforehand.");
}

// Such as "it is used twice (a.cpp:15, a.cpp:16), ".
std::string Reasons::describe_uses(ValueId value) const {
  constexpr std::size_t kMostPlaces = 4;
  const std::vector<ValueId>& users = users_[value];
  std::vector<std::string> places;
  for (const ValueId user : users) {
    if (user != ir::kNoValue && plan_.graph[user].where.line() == 0) continue;
    const std::string place = user == ir::kNoValue ? "as an output" : cat(plan_.graph[user].where);
    if (std::ranges::count(places, place) == 0) places.push_back(place);
    if (places.size() > kMostPlaces) {
      places.back() = "and elsewhere";
      break;
    }
  }
  return cat("it is used ", users.size() == 2 ? "twice" : cat(users.size(), " times"),
             places.empty() ? "" : cat(" (", join(places, ", "), ')'), ", ");
}

}  // namespace lazuli::frontend
