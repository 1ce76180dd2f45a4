#include "ir/work.hpp"

#include <algorithm>

#include "ir/plan.hpp"

namespace lazuli::ir {
namespace {

double size_of(const Sizes& shape) { return static_cast<double>(element_count(shape)); }

double positions_of(const Sizes& shape) { return size_of(part(shape, 0, shape.size() - 1)); }

double count(const LoopProgram& program) {
  double operations = 0;
  const Dims steps = program.fold_steps();
  for (std::size_t i = 0; i < steps.size(); ++i)
    operations += static_cast<double>(info(program.instrs[i].op).cost * steps[i]);
  for (const LoopAxis& axis : program.axes) operations *= static_cast<double>(axis.extent);
  return operations;
}

// Each position on a convolution's smaller side meets every weight once.
double count(const Contraction& problem) {
  if (!problem.convolution) return size_of(problem.shape) * static_cast<double>(problem.depth());
  if (problem.convolution->gives_weights)
    return positions_of(problem.b.shape) * size_of(problem.shape);
  return positions_of(problem.convolution->is_transposed ? problem.a.shape : problem.shape) *
         size_of(problem.b.shape);
}

double count(const FusedProduct& fused) {
  const Contraction one{fused.dtype, fused.shape, fused.a.layout,   fused.b[0].layout,
                        {},          {},          fused.convolution};
  return count(one) * static_cast<double>(fused.b.size()) + count(fused.epilogue) +
         (fused.feeder ? count(*fused.feeder) : 0);
}

double count(const Attention& work) {
  std::int64_t features = 0;
  for (const Attention::Source& source : work.sources) features += source.a.layout.shape.back();
  for (const Attention::Sink& sink : work.sinks) features += sink.shape.back();
  return size_of({work.matrices, work.queries, work.keys}) * static_cast<double>(features) +
         count(work.scores);
}

double count(const AxisProblem& problem) {
  return size_of({problem.outer, problem.length, problem.inner});
}

double count(const Segments& work) {
  return count(work.terms) + size_of({work.length + work.count, work.inner});
}

double count(const LibraryCall& call) { return multiply_adds(call); }

double count(const Exchange& exchange) { return static_cast<double>(exchange.count); }

// Of one step, since their number may come from data.
double count(const Control& control) {
  const ControlParts& parts = *control.parts;
  if (parts.program)
    return static_cast<double>(parts.program->instrs.size()) * size_of(parts.program->points);
  double operations = 0;
  for (const Step& step : parts.plans[0]->steps) operations += operation_count(step.work);
  return operations;
}

}  // namespace

const LoopProgram* loop_in(const Work& work) {
  return match<const LoopProgram*>(
      work, [](const LoopProgram& program) { return &program; },
      [](const Contraction&) { return nullptr; }, [](const FusedProduct&) { return nullptr; },
      [](const Attention&) { return nullptr; }, [](const AxisProblem&) { return nullptr; },
      [](const Segments&) { return nullptr; }, [](const LibraryCall&) { return nullptr; },
      [](const Exchange&) { return nullptr; }, [](const Control&) { return nullptr; });
}

const AxisProblem* fibers_in(const Work& work) {
  return match<const AxisProblem*>(
      work, [](const LoopProgram&) { return nullptr; }, [](const Contraction&) { return nullptr; },
      [](const FusedProduct&) { return nullptr; }, [](const Attention&) { return nullptr; },
      [](const AxisProblem& problem) { return &problem; }, [](const Segments&) { return nullptr; },
      [](const LibraryCall&) { return nullptr; }, [](const Exchange&) { return nullptr; },
      [](const Control&) { return nullptr; });
}

const Control* control_in(const Work& work) {
  return match<const Control*>(
      work, [](const LoopProgram&) { return nullptr; }, [](const Contraction&) { return nullptr; },
      [](const FusedProduct&) { return nullptr; }, [](const Attention&) { return nullptr; },
      [](const AxisProblem&) { return nullptr; }, [](const Segments&) { return nullptr; },
      [](const LibraryCall&) { return nullptr; }, [](const Exchange&) { return nullptr; },
      [](const Control& control) { return &control; });
}

const LibraryCall* library_call_in(const Work& work) {
  return match<const LibraryCall*>(
      work, [](const LoopProgram&) { return nullptr; }, [](const Contraction&) { return nullptr; },
      [](const FusedProduct&) { return nullptr; }, [](const Attention&) { return nullptr; },
      [](const AxisProblem&) { return nullptr; }, [](const Segments&) { return nullptr; },
      [](const LibraryCall& call) { return &call; }, [](const Exchange&) { return nullptr; },
      [](const Control&) { return nullptr; });
}

bool may_fail(const Work& work) {
  return match<bool>(
      work, [](const LoopProgram& program) { return program.has_lookup(); },
      [](const Contraction&) { return false; }, [](const FusedProduct&) { return false; },
      [](const Attention&) { return false; }, [](const AxisProblem&) { return false; },
      [](const Segments&) { return true; },
      [](const LibraryCall& call) { return tests_operands(call.op); },
      [](const Exchange&) { return true; },
      [](const Control& control) { return control.parts->may_fail; });
}

double operation_count(const Work& work) {
  return std::max(std::visit([](const auto& kind) { return count(kind); }, work), 1.0);
}

double padded_operation_count(const Contraction& matmul, std::int64_t rows, std::int64_t columns) {
  const double matrices = size_of(part(matmul.shape, 0, matmul.shape.size() - 2));
  return std::max(matrices * static_cast<double>(round_up(matmul.rows(), rows)) *
                      static_cast<double>(round_up(matmul.columns(), columns)) *
                      static_cast<double>(matmul.depth()),
                  1.0);
}

}  // namespace lazuli::ir
