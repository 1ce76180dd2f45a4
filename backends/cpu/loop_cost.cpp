#include "backends/cpu/loop_cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "backends/cpu/loop_forms.hpp"
#include "backends/cpu/stage.hpp"

namespace lazuli::cpu {
namespace {

using ir::Instr;
using Kind = Instr::Kind;

// All in cycles.
constexpr double kPerInstruction = 0.4;
constexpr double kPerCall = 90, kPerOperandOfCall = 8;
constexpr double kPerRow = 5, kPerOperandOfRow = 0.7;
constexpr double kAcrossLanes = 14;  // To combine the lanes of one total.
constexpr double kPerColumnTotal = 4;
constexpr double kPerFold = 6;
constexpr double kPerShuffle = 1;
constexpr double kPerCacheLine = 2;
constexpr double kPerRun = 6;  // Of addresses, which the prefetcher has to find.
// To pack an element: in squares that are turned in registers, or else by itself.
constexpr double kTurnedPerByte = 0.075, kPicked = 1.5, kPerPacking = 60;
constexpr double kWaitPerByte = 0.08, kCachedBytes = 2 << 20;
// A task that folds over more than this fetches it again for each pass.
constexpr double kKeptBytes = 256 << 10;
// A vector that the main loop leaves over is masked, and waits for its latency.
constexpr double kByItself = 1.4;
// A fold that stops early takes about this many steps.
constexpr double kStepsToFind = 2;

double real(std::int64_t count) { return static_cast<double>(count); }

std::uint64_t bit(std::size_t axis) { return std::uint64_t{1} << std::min<std::size_t>(axis, 63); }

double points_of(const Tiling& tiling) {
  double points = 1;
  for (const TiledAxis& axis : tiling.axes) points *= real(axis.extent);
  return points;
}

}  // namespace

LoopCost::LoopCost(const ir::LoopProgram& program, int vector_bytes)
    : program_(program), bytes_(program.accesses.size()), lanes_(vector_bytes / 8) {
  std::uint64_t reduced = 0;
  for (std::size_t i = 0; i < program.axes.size(); ++i)
    reduced |= program.axes[i].reduced ? bit(i) : 0;
  for (const Instr& instr : program.instrs) {
    if (itemsize(instr.dtype) < 8 && instr.dtype != DType::Bool) lanes_ = vector_bytes / 4;
  }
  // Each fold computes all that changes inside it.
  const ir::Dims steps = program.fold_steps();
  std::vector<double> repeats(steps.size());
  for (std::size_t fold = 0; fold < steps.size(); ++fold) {
    const Instr& instr = program.instrs[fold];
    repeats[fold] = steps[fold] == 1;
    if (instr.kind != Kind::Fold) continue;
    const double count = stops_when_found(program, instr)
                             ? kStepsToFind
                             : real(program.accesses[instr.access].fold_extent);
    repeats[fold] = count + kPerFold;
    std::vector<bool> is_inside(fold);
    is_inside[instr.args[0]] = true;
    for (std::size_t id = fold; id-- > 0;) {
      if (!is_inside[id] || steps[id] == 1) continue;
      repeats[id] += count;
      for (const ir::InstrId arg : program.instrs[id].args) is_inside[arg] = true;
    }
  }
  for (const Instr& instr : program.instrs) {
    const double registers = std::max(1.0, real(lanes_ * itemsize(instr.dtype)) / vector_bytes);
    const int instructions = instr.kind == Kind::Constant ? 0
                             : instr.kind == Kind::Lookup ? 2 * static_cast<int>(lanes_)
                                                          : std::max(info(instr.op).cost, 1);
    Value value{0, kPerInstruction * instructions * registers * repeats[values_.size()]};
    if (instr.access >= 0) {
      bytes_[instr.access] = real(itemsize(instr.dtype));
      for (std::size_t i = 0; i < program.axes.size(); ++i)
        value.axes |= program.accesses[instr.access].strides[i] != 0 ? bit(i) : 0;
    }
    for (const ir::InstrId arg : instr.args) {
      value.axes |= values_[arg].axes;
      value.after = std::max(value.after, values_[arg].after);
    }
    if (instr.kind == Kind::Reduce || instr.kind == Kind::Locate) {
      ++reductions_;
      values_[instr.args[0]].cycles += std::exchange(value.cycles, 0);
      value.axes &= ~reduced;
      passes_ = std::max(passes_, value.after += instr.kind == Kind::Reduce);
    }
    values_.push_back(value);
  }
  for (const ir::Store& store : program.stores) {
    bytes_[store.access] = real(itemsize(program.instrs[store.value].dtype));
    if (program.moves_in_row(program.accesses[store.access]))
      passes_ = std::max(passes_, values_[store.value].after + 1);
  }
}

// What changes along the vectors is computed for each, and the rest once for each row of a tile.
double LoopCost::arithmetic(const Tiling& tiling) const {
  const TiledAxis& across = tiling.axes[tiling.column_axis];
  const double rows = points_of(tiling) / real(across.extent);
  const std::int64_t rest = across.extent % across.block;
  const auto vectors_in = [&](std::int64_t columns) {
    const std::int64_t together = columns / (tiling.most_vectors * lanes_) * tiling.most_vectors;
    return real(together) + kByItself * real(ir::ceil_div(columns, lanes_) - together);
  };
  const double vectors =
      rows * (real(across.extent / across.block) * vectors_in(across.block) + vectors_in(rest));
  // With vectors across rows, a minor stage does the work on a row's own values.
  std::uint64_t reduced = 0;
  double row_length = 1;
  for (std::size_t i = 0; i < tiling.axes.size(); ++i) {
    if (!tiling.axes[i].reduced) continue;
    reduced |= bit(i);
    row_length *= real(tiling.axes[i].extent);
  }
  double cycles = 0;
  for (const Value& value : values_) {
    const bool is_minor = (value.axes & reduced) == 0;
    if ((value.axes & bit(tiling.column_axis)) != 0) {
      cycles += value.cycles * vectors / (is_minor ? row_length : 1);
    } else if ((value.axes & bit(tiling.row_axis)) != 0) {
      const bool is_last = is_minor && reduced != 0 && value.after == passes_;
      cycles += value.cycles * rows * real(across.tiles) / (is_last ? real(lanes_) : 1);
    }
  }
  // The totals of columns are set, and then loaded, widened and stored after each few rows.
  if (!across.reduced)
    cycles += kPerColumnTotal * reductions_ * vectors *
              (1 / real(std::min(tiling.rows(), kAddedNarrow)) + 1 / row_length);
  return cycles;
}

double LoopCost::overhead(const Tiling& tiling) const {
  const TiledAxis& across = tiling.axes[tiling.column_axis];
  const double operands = real(std::ranges::count_if(bytes_, std::identity()));
  const double rows = points_of(tiling) / real(across.extent) * real(across.tiles);
  const double calls =
      real(tiling.tasks) * (real(tiling.tiles_per_task) * passes_ + (reductions_ > 0));
  return calls * (kPerCall + kPerOperandOfCall * operands) +
         rows * (passes_ * kPerRow + kPerOperandOfRow * operands +
                 (across.reduced ? kAcrossLanes * reductions_ : 0));
}

// For one tile. A copy waits for memory, where a stage would compute meanwhile, and it cannot write
// around the cache.
double LoopCost::packing(const Tiling& tiling, int number) const {
  const ir::Access& access = program_.accesses[number];
  const bool is_written = std::ranges::count(program_.stores, number, &ir::Store::access) > 0;
  const bool folds = access.fold_stride != 0;
  const std::int64_t down = stride_along(access, tiling.row_axis);
  const double bytes = bytes_[number], side = 32 / bytes, columns = real(tiling.columns());
  const double rows = down == 0 ? 1 : real(tiling.rows());
  const double copies = folds ? rows : 1, height = folds ? real(access.fold_extent) : rows;
  const bool is_dense = real(stride_along(access, tiling.column_axis)) == height;
  const bool turns = bytes >= 4 && (folds ? std::int64_t{access.fold_stride} : down) == 1 &&
                     columns >= side && (height >= side || (is_dense && !is_written));
  const double each =
      turns ? kTurnedPerByte * bytes * side * std::ceil(height / side) : kPicked * height;
  const double waiting = real(program_.reach(access)) * bytes > kCachedBytes
                             ? kWaitPerByte * bytes * height * (is_written ? 2 : 1)
                             : 0;
  return copies * (kPerPacking + (each + waiting) * columns);
}

double LoopCost::traffic(const Tiling& tiling) const {
  const std::vector<Reading> readings =
      plan_readings(program_, tiling.column_axis, tiling.may_interleave);
  double cycles = 0;
  for (std::size_t number = 0; number < readings.size(); ++number) {
    const ir::Access& access = program_.accesses[number];
    const double bytes = bytes_[number];
    if (access.buffer == ir::kNoBuffer || bytes == 0) continue;
    // The tile's elements, and how many of them lie together.
    std::array<std::pair<double, double>, 3> moves{
        {{real(std::abs(stride_along(access, tiling.column_axis))), real(tiling.columns())},
         {real(std::abs(stride_along(access, tiling.row_axis))), real(tiling.rows())},
         {real(std::abs(access.fold_stride)), real(access.fold_extent)}}};
    std::ranges::sort(moves);
    double span = 1, runs = 1;
    for (const auto& [stride, count] : moves) {
      if (stride == 0) continue;

      const bool is_near = runs == 1 && (stride - span) * bytes < ir::kCacheLineBytes;
      is_near ? span += stride * (count - 1) : runs *= count;
    }
    // A tile is used again until an axis moves on that the access follows. Reduced ones move first.
    double fetches = 1, idle = 1;
    for (const bool reduced : {false, true}) {
      for (std::size_t i = 0; i < program_.axes.size(); ++i) {
        const TiledAxis& axis = tiling.axes[i];
        if (axis.reduced != reduced || axis.tiles == 1) continue;
        idle *= real(axis.extent) / real(axis.block);
        if (access.strides[i] != 0) fetches *= std::exchange(idle, 1);
      }
    }
    double each = runs * (kPerRun + kPerCacheLine * std::ceil(span * bytes / ir::kCacheLineBytes));
    if (readings[number].way == Reading::Way::Packed)
      each += packing(tiling, static_cast<int>(number));
    if (readings[number].way == Reading::Way::Interleaved) {
      const double spacing = real(access.strides[tiling.column_axis]);
      const auto sharing = std::ranges::count(readings, readings[number].first, &Reading::first);
      each /= real(sharing);
      // For every vector, since the stage does not keep what its rows have in common.
      cycles += points_of(tiling) / real(lanes_) *
                (kPerShuffle * (spacing - 1) + kPerInstruction * spacing / real(sharing));
    }
    const double task_bytes =
        points_of(tiling) / real(tiling.tasks) * real(access.fold_extent) * bytes;
    const bool is_kept =
        tiling.caches_values && (access.fold_extent == 1 || task_bytes <= kKeptBytes);
    cycles += fetches * each * (is_kept ? 1 : passes_);
  }
  return cycles;
}

double LoopCost::cycles(const Tiling& tiling) const {
  return arithmetic(tiling) + overhead(tiling) + traffic(tiling);
}

}  // namespace lazuli::cpu
