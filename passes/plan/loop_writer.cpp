#include "passes/plan/loop_writer.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ir/instr_builder.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Instr;
using ir::InstrId;
using ir::LoopProgram;
using ir::Node;
using ir::Op;
using ir::ValueId;

// Joins axes that are contiguous in every access, and puts the widest strides first.
void simplify_axes(LoopProgram& program) {
  auto& axes = program.axes;
  for (bool joined = true; joined;) {
    joined = false;
    for (std::size_t outer = 0; outer < axes.size(); ++outer) {
      for (std::size_t inner = 0; inner < axes.size(); ++inner) {
        const auto contiguous = [&](const ir::Access& access) {
          return access.strides[outer] == access.strides[inner] * axes[inner].extent;
        };
        if (inner == outer || axes[outer].extent == 1 || axes[inner].extent == 1 ||
            axes[outer].reduced != axes[inner].reduced ||
            !std::ranges::all_of(program.accesses, contiguous)) {
          continue;
        }
        axes[inner].extent *= std::exchange(axes[outer].extent, 1);
        joined = true;
      }
    }
  }

  std::vector<std::size_t> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t i) { return axes[i].extent == 1; });
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
    std::int64_t widest = 0;
    for (const ir::Access& access : program.accesses) {
      widest = std::max(widest, std::abs(access.strides[i]));
    }
    return widest;
  });
  const auto reorder = [&]<class List>(List& list) {
    List reordered;
    for (const std::size_t i : order) reordered.push_back(list[i]);
    list = std::move(reordered);
  };
  reorder(axes);
  for (ir::Access& access : program.accesses) reorder(access.strides);
}

class LoopWriter {
 public:
  LoopWriter(const ir::Graph& graph, const KernelBody& body)
      : graph_(graph), body_(body), instr_of_(body.use_count()) {}

  Loop write(const std::vector<LoopResult>& results) {
    const Domain& domain = body_.domain();
    for (std::size_t i = 0; i < domain.rank(); ++i) program_.axes.push_back(domain.axis(i));
    for (const auto& [value, uses] : body_.values()) {
      for (const KernelBody::UseId use : uses) instr_of_[use] = write_use(body_.use(use));
    }
    const std::size_t first_written = buffers_.size();
    for (const LoopResult& result : results) {
      program_.stores.push_back({instr_of_[result.use], access(result.target, result.position)});
    }
    simplify_axes(program_);
    return {std::move(program_), std::move(buffers_), first_written};
  }

 private:
  int access(ValueId value, const Affine& index) {
    int buffer = ir::kNoBuffer;
    if (value != ir::kNoValue) {
      buffer = static_cast<int>(std::ranges::find(buffers_, value) - buffers_.begin());
      if (buffer == std::ssize(buffers_)) buffers_.push_back(value);
    }
    program_.accesses.push_back(
        {buffer, index.offset, body_.domain().refreshed(index).coefficients});
    return static_cast<int>(program_.accesses.size() - 1);
  }

  InstrId write_use(const KernelBody::Use& use) {
    const Node& node = graph_[use.value];
    ir::InstrBuilder builder(program_);
    if (node.op == Op::Constant) {
      return builder.constant_bits(node.attributes.bits(), node.dtype);
    }
    if (!use.expanded) {
      return builder.add({Instr::Kind::Load, node.dtype, {}, {}, access(use.value, use.index)});
    }
    detail::SmallVector<InstrId, 3> args;
    for (const KernelBody::UseId operand : use.operands) args.push_back(instr_of_[operand]);

    switch (class_of(node.op)) {
      case ir::OpClass::Source:
        return builder.add(
            {Instr::Kind::Position, node.dtype, {}, {}, access(ir::kNoValue, use.index)});
      case ir::OpClass::View: return args[0];
      case ir::OpClass::Gather:
        return builder.add({Instr::Kind::Lookup, node.dtype, {}, args, lookup(node, use.source)});
      case ir::OpClass::Reduce: {
        if (reduces_row(graph_, node)) {
          return builder.add({Instr::Kind::Reduce, node.dtype, node.op, args});
        }
        // Only a float sum needs its identity: that turns -0 into 0, as a loop would.
        if (node.op == Op::Sum && is_floating(node.dtype)) {
          args.push_back(builder.constant(0, node.dtype));
        }
        return std::accumulate(args.begin() + 1, args.end(), args[0], [&](InstrId a, InstrId b) {
          return builder.apply(ir::combiner(node.op), node.dtype, {a, b});
        });
      }
      default: return builder.apply(node.op, node.dtype, args);
    }
  }

  int lookup(const Node& gather, const Affine& position) {
    const Strided source = as_strided(graph_, gather.inputs[0]);
    const int number = access(source.base, position);
    ir::Access& added = program_.accesses[number];
    added.lookup_extent = source.layout.shape[gather.attributes.axis()];
    added.lookup_stride = source.layout.strides[gather.attributes.axis()];
    added.lookup = gather.op;
    added.where = gather.where;
    return number;
  }

  const ir::Graph& graph_;
  const KernelBody& body_;
  LoopProgram program_;
  std::vector<ValueId> buffers_;
  std::vector<InstrId> instr_of_;
};

}  // namespace

Loop write_loop(const ir::Graph& graph, const KernelBody& body,
                const std::vector<LoopResult>& results) {
  return LoopWriter(graph, body).write(results);
}

}  // namespace lazuli::passes
