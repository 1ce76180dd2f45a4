// The decisions of a plan, for all sizes at which the passes would make the same ones.
#pragma once

#include <mutex>
#include <span>

#include "frontend/driver/assembler.hpp"
#include "ir/module.hpp"
#include "ir/size_program.hpp"

namespace lazuli::frontend {

class Outline : public runtime::Cached {
 public:
  // A fused graph and its steps, whose Sizes name instructions of the program.
  Outline(ir::SizeProgram sizes, ir::Graph graph, std::vector<ir::Step> steps);

  // Nothing if it does not serve these sizes.
  [[nodiscard]] std::optional<ir::SizeValues> serve(std::span<const std::int64_t> sizes,
                                                    const ir::Target& target) const;
  [[nodiscard]] ir::Plan plan(const ir::SizeValues& values, const Assembler& assembler) const;
  // For such a plan. Work in which nothing varies keeps its kernel from one size to the next.
  [[nodiscard]] std::shared_ptr<const runtime::Executable> executable(
      ir::Plan plan, const Assembler& assembler) const;

  // The sizes that it has served, in words.
  [[nodiscard]] std::string describe(std::span<const ir::Parameter> parameters) const;

 private:
  // The first axis of an input that has a size.
  struct Axis {
    ir::ValueId input = ir::kNoValue;
    std::size_t number = 0;
    std::vector<std::int64_t> served = {};  // Ascending.
  };

  ir::SizeProgram sizes_;
  ir::Graph graph_;
  std::vector<ir::Step> steps_;
  std::vector<ir::ValueId> varying_nodes_;
  std::map<const ir::Work*, std::vector<std::size_t>> varying_steps_;
  mutable std::mutex mutex_;
  mutable std::vector<Axis> axes_;
  mutable std::shared_ptr<const Assembler::Kernels> fixed_kernels_;
};

}  // namespace lazuli::frontend
