#include "passes/plan/loop_writer.hpp"

#include <algorithm>
#include <numeric>

#include "ir/instr_builder.hpp"
#include "ir/loop_axes.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Instr;
using ir::InstrId;
using ir::LoopProgram;
using ir::Node;
using ir::Op;
using ir::ValueId;

class LoopWriter {
 public:
  LoopWriter(const ir::Graph& graph, const KernelBody& body)
      : graph_(graph), body_(body), instr_of_(body.use_count()) {}

  Loop write(const std::vector<LoopResult>& results) {
    const Domain& domain = body_.domain();
    for (std::size_t i = 0; i < domain.rank(); ++i) {
      if (!domain.is_fold(i)) program_.axes.push_back(domain.axis(i));
    }
    for (const auto& [value, uses] : body_.values()) {
      for (const KernelBody::UseId use : uses) instr_of_[use] = write_use(body_.use(use));
    }
    const std::size_t first_written = buffers_.size();
    for (const LoopResult& result : results) {
      program_.stores.push_back({instr_of_[result.use], access(result.target, result.position)});
    }
    ir::simplify_axes(program_);
    return {std::move(program_), std::move(buffers_), first_written};
  }

 private:
  int access(ValueId value, const Affine& index) {
    int buffer = ir::kNoBuffer;
    if (value != ir::kNoValue) {
      buffer = static_cast<int>(std::ranges::find(buffers_, value) - buffers_.begin());
      if (buffer == std::ssize(buffers_)) buffers_.push_back(value);
    }
    const Domain& domain = body_.domain();
    ir::Access& added = program_.accesses.emplace_back(buffer, index.offset);
    const Affine current = domain.refreshed(index);
    for (std::size_t axis = 0; axis < domain.rank(); ++axis) {
      const Size stride = current.coefficients[axis];
      if (!domain.is_fold(axis)) {
        added.strides.push_back(stride);
      } else if (stride != 0) {
        added.fold_extent = domain.axis(axis).extent;
        added.fold_stride = stride;
      }
    }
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
        if (use.is_fold) {
          const int steps = access(ir::kNoValue, {0, Sizes(body_.domain().rank(), 0)});
          program_.accesses[steps].fold_extent = ir::reduced_count(graph_, node);
          return builder.add({Instr::Kind::Fold, node.dtype, node.op, args, steps});
        }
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
