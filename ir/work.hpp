// The kinds of work that one step of a plan can be, and the ways that a device has to run them.
#pragma once

#include <string_view>
#include <variant>

#include "ir/attention.hpp"
#include "ir/axis_problem.hpp"
#include "ir/contraction.hpp"
#include "ir/control_work.hpp"
#include "ir/exchange.hpp"
#include "ir/fused_product.hpp"
#include "ir/library.hpp"
#include "ir/loop_program.hpp"
#include "ir/segments.hpp"

namespace lazuli::ir {

using Work = std::variant<LoopProgram, Contraction, FusedProduct, Attention, AxisProblem, Segments,
                          LibraryCall, Exchange, Control>;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

// Calls the case that takes this kind of work. Give every kind a case of its own, and none that
// takes `auto`: a new kind then fails to compile wherever it still needs a decision.
template <class Result, class... Cases>
Result match(const Work& work, Cases... cases) {
  return std::visit<Result>(Overloaded<Cases...>{cases...}, work);
}

// For code that has already dealt with the other kinds. Null for those.
const LoopProgram* loop_in(const Work& work);
const AxisProblem* fibers_in(const Work& work);
const Control* control_in(const Work& work);
const LibraryCall* library_call_in(const Work& work);

// On a bad index, on operands that it refuses, or on ranks that disagree.
bool may_fail(const Work& work);

// One way to run a kind of work.
struct Method {
  std::string_view backend;  // Such as "llvm". Reports and pictures show it.
  std::string_view name;     // Such as "loop".

  friend bool operator==(const Method&, const Method&) = default;
};

// Any device runs a loop or a branch in this way, unless it is one generated kernel.
inline constexpr Method kStepsMethod{"host", "the steps of a body"};

struct Choice {
  Method method = {};
  // An estimate of the time, in the unit of `operation_count`: one operation of a fused loop.
  double cost = 0;
  // Why it was preferred, where another backend could have run the work. `explain` prints it.
  std::string_view reason = {};
};

// Calls `read(buffer, layout)` for each view that a FusedProduct or an Attention has of a buffer.
void for_each_view(const auto& work, auto read) {
  const auto on_program = [&](const LoopProgram& program) {
    for (const Access& access : program.accesses) {
      if (access.buffer >= 0)
        read(access.buffer, Layout{access.offset, program.extents(), access.strides});
    }
  };
  work.for_each_part(
      [&](const Factor& factor) {
        factor.program ? on_program(*factor.program) : read(factor.buffer, factor.layout);
      },
      on_program);
}

// The elementary operations of the work, where a multiply-add is one. At least 1.
double operation_count(const Work& work);

// The operations of a matmul that is computed in whole blocks of this size, padding included.
double padded_operation_count(const Contraction& matmul, std::int64_t rows, std::int64_t columns);

}  // namespace lazuli::ir
