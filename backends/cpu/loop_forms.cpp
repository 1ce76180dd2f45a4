#include "backends/cpu/loop_forms.hpp"

#include <algorithm>

#include "backends/cpu/stage.hpp"
#include "ir/instr_builder.hpp"
#include "ir/loop_axes.hpp"

namespace lazuli::cpu {
namespace {

using ir::Instr;
using ir::InstrId;
using ir::LoopProgram;
using ir::Op;
using Kind = Instr::Kind;

// Compile time grows with the copies.
constexpr std::size_t kMostUnrolledInstrs = 160;

bool applies(const Instr& instr, Op op) { return instr.kind == Kind::Apply && instr.op == op; }

// The condition and the position, if it is the least of `where(condition, position, constant)`.
std::optional<std::pair<InstrId, InstrId>> as_search(const LoopProgram& program,
                                                     const Instr& least) {
  const Instr& choice = program.instrs[least.args[0]];
  if (least.op != Op::Min || !applies(choice, Op::Where) ||
      program.instrs[choice.args[1]].kind != Kind::Position ||
      program.instrs[choice.args[2]].kind != Kind::Constant)
    return std::nullopt;
  return std::pair(choice.args[0], choice.args[1]);
}

// The Reduce, if the condition is that a value equals its own extreme, or is NaN.
std::optional<InstrId> extreme_in(const LoopProgram& program, InstrId condition) {
  const Instr& either = program.instrs[condition];
  const bool allows_nan = applies(either, Op::Or);
  const Instr& equal = allows_nan ? program.instrs[either.args[0]] : either;
  if (!applies(equal, Op::Eq)) return std::nullopt;
  const InstrId value = equal.args[0];
  const Instr& extreme = program.instrs[equal.args[1]];
  if (extreme.kind != Kind::Reduce || (extreme.op != Op::Min && extreme.op != Op::Max) ||
      extreme.args[0] != value || allows_nan != is_floating(extreme.dtype))
    return std::nullopt;
  if (allows_nan) {
    const Instr& is_nan = program.instrs[either.args[1]];
    if (!applies(is_nan, Op::Ne) || is_nan.args[0] != value || is_nan.args[1] != value)
      return std::nullopt;
  }
  return equal.args[1];
}

// From 0 at the start of each row, and never falling.
bool counts_along_row(const LoopProgram& program, const ir::Access& position) {
  for (std::size_t i = 0; i < program.axes.size(); ++i) {
    if (program.axes[i].reduced ? position.strides[i] < 0 : position.strides[i] != 0) return false;
  }
  return position.offset == 0;
}

void remove_unused(LoopProgram& program) {
  std::vector<bool> is_used(program.instrs.size());
  for (const ir::Store& store : program.stores) is_used[store.value] = true;
  for (std::size_t id = is_used.size(); id-- > 0;) {
    for (const InstrId arg : program.instrs[id].args) is_used[arg] = is_used[arg] || is_used[id];
  }
  std::vector<InstrId> renumbered;
  for (Instr& instr : std::exchange(program.instrs, {})) {
    for (InstrId& arg : instr.args) arg = renumbered[arg];
    renumbered.push_back(static_cast<InstrId>(program.instrs.size()));
    if (is_used[renumbered.size() - 1]) program.instrs.push_back(std::move(instr));
  }
  for (ir::Store& store : program.stores) store.value = renumbered[store.value];
}

// Copies each instruction for every point of some axes, which include all that are reduced.
class Unroller {
 public:
  Unroller(const LoopProgram& program, const ir::Dims& axes)
      : program_(program),
        axes_(axes),
        shape_(ir::permuted(program.extents(), axes)),
        result_{program.axes, {}, {}, {}} {}

  LoopProgram run() {
    for (const Instr& instr : program_.instrs)
      copies_.push_back(instr.kind == Kind::Reduce ? Copies{combined(instr)} : copied(instr));
    for (const ir::Store& store : program_.stores) {
      for (std::int64_t point = 0; point < points_of(store.access); ++point)
        result_.stores.push_back({at(store.value, point), moved(store.access, point)});
    }
    for (const std::int64_t axis : axes_) result_.axes[axis].extent = 1;
    ir::simplify_axes(result_);
    return std::move(result_);
  }

 private:
  // One stands for all, if they are the same.
  using Copies = std::vector<InstrId>;

  [[nodiscard]] InstrId at(InstrId id, std::int64_t point) const {
    return copies_[id][point % copies_[id].size()];
  }
  [[nodiscard]] ir::Layout layout_of(int access) const {
    const ir::Access& own = program_.accesses[access];
    return {own.offset, shape_, ir::permuted(own.strides, axes_)};
  }
  [[nodiscard]] std::int64_t points_of(int access) const {
    const bool moves =
        access >= 0 && std::ranges::any_of(layout_of(access).strides, std::identity());
    return moves ? ir::element_count(shape_) : 1;
  }

  int moved(int access, std::int64_t point) {
    result_.accesses.emplace_back(program_.accesses[access]).offset =
        layout_of(access).position(point);
    return static_cast<int>(result_.accesses.size() - 1);
  }

  Copies copied(const Instr& instr) {
    std::int64_t points = points_of(instr.access);
    for (const InstrId arg : instr.args) points = std::max(points, std::ssize(copies_[arg]));
    Copies copies;
    for (std::int64_t point = 0; point < points; ++point) {
      Instr copy = instr;
      for (InstrId& arg : copy.args) arg = at(arg, point);
      if (copy.access >= 0) copy.access = moved(copy.access, point);
      copies.push_back(builder_.add(std::move(copy)));
    }
    return copies;
  }

  InstrId combined(const Instr& reduce) {
    InstrId total = builder_.constant_bits(ir::identity(reduce.op, reduce.dtype), reduce.dtype);
    for (std::int64_t point = 0; point < ir::element_count(shape_); ++point)
      total =
          builder_.apply(ir::combiner(reduce.op), reduce.dtype, {at(reduce.args[0], point), total});
    return total;
  }

  const LoopProgram& program_;
  ir::Dims axes_;
  Shape shape_;
  LoopProgram result_;
  ir::InstrBuilder builder_{result_};
  std::vector<Copies> copies_;
};

}  // namespace

std::optional<LoopProgram> with_extremes_located(const LoopProgram& program) {
  std::optional<LoopProgram> result;
  std::vector<InstrId> located;
  for (std::size_t id = 0; id < program.instrs.size(); ++id) {
    const Instr& instr = program.instrs[id];
    const auto search = instr.kind == Kind::Reduce ? as_search(program, instr) : std::nullopt;
    if (!search) continue;
    const auto [condition, position] = *search;
    const Instr& otherwise = program.instrs[program.instrs[instr.args[0]].args[2]];
    const std::optional<InstrId> extreme = extreme_in(program, condition);
    if (!extreme || std::ranges::count(located, *extreme) > 0 ||
        (instr.dtype != DType::Int32 && instr.dtype != DType::Int64) ||
        otherwise.bits != ir::identity(Op::Min, instr.dtype) ||
        !counts_along_row(program, program.accesses[program.instrs[position].access]))
      continue;
    if (!result) result = program;
    result->instrs[id] = {Kind::Locate, instr.dtype, Op::Min, {position, *extreme}};
    located.push_back(*extreme);
  }
  if (result) remove_unused(*result);
  return result;
}

std::optional<LoopProgram> with_rows_folded(const LoopProgram& program) {
  if (std::ranges::count(program.axes, true, &ir::LoopAxis::reduced) != 1 ||
      program.axes.size() == 1 || program.has_fold())
    return std::nullopt;
  const auto axis = static_cast<std::size_t>(
      std::ranges::find(program.axes, true, &ir::LoopAxis::reduced) - program.axes.begin());
  const std::int64_t length = program.axes[axis].extent;
  if (length > ir::kMaxFolded || std::ranges::any_of(program.stores, [&](const ir::Store& store) {
        return program.moves_in_row(program.accesses[store.access]);
      }))
    return std::nullopt;

  LoopProgram result = program;
  for (ir::Access& access : result.accesses) {
    access.fold_stride = access.strides[axis];
    access.fold_extent = access.fold_stride != 0 ? length : 1;
  }
  for (Instr& instr : result.instrs) {
    if (instr.kind != Kind::Reduce) continue;
    instr.kind = Kind::Fold;
    instr.access = static_cast<int>(result.accesses.size());
    result.accesses.push_back({.strides = ir::Dims(result.axes.size(), 0), .fold_extent = length});
  }
  result.axes[axis].extent = 1;
  ir::simplify_axes(result);
  return result;
}

std::optional<LoopProgram> with_short_axes_unrolled(const LoopProgram& program) {
  if (program.axes.size() < 2 || program.has_fold()) return std::nullopt;
  ir::Dims axes;
  for (std::int64_t i = 0; i < std::ssize(program.axes); ++i) {
    if (program.axes[i].reduced) axes.push_back(i);
  }
  // One reduced axis can be a fold, whose code does not depend on its length.
  const std::int64_t most = axes.size() > 1 ? kAddedNarrow : ir::kMaxInterleaved;
  if (axes.empty())
    axes = {std::ranges::min_element(program.axes, {}, &ir::LoopAxis::extent) -
            program.axes.begin()};
  const std::int64_t copies = ir::element_count(ir::permuted(program.extents(), axes));
  const auto is_product = [](const Instr& instr) { return instr.op == Op::Prod; };
  if (copies > most || copies * program.instrs.size() > kMostUnrolledInstrs ||
      std::ranges::any_of(program.instrs, is_product))
    return std::nullopt;
  return Unroller(program, axes).run();
}

bool is_below_maximum(const LoopProgram& program, InstrId id) {
  const Instr& difference = program.instrs[id];
  if (!applies(difference, Op::Sub) || ir::is_half(difference.dtype)) return false;
  const Instr& maximum = program.instrs[difference.args[1]];
  return maximum.kind == Kind::Reduce && maximum.op == Op::Max &&
         maximum.args[0] == difference.args[0];
}

bool stops_when_found(const LoopProgram& program, const Instr& fold) {
  const auto search = as_search(program, fold);
  return search && program.accesses[program.instrs[search->second].access].fold_stride > 0;
}

}  // namespace lazuli::cpu
