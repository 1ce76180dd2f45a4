#include "backends/cpu/totals.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lazuli::cpu {
namespace {

template <class T>
T combine(ir::Op reduction, T a, T b) {
  if constexpr (std::is_class_v<T>) {
    return a;  // Half-precision values accumulate as float32.
  } else {
    using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;
    switch (reduction) {
      case ir::Op::Sum: return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
      case ir::Op::Prod: return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
      case ir::Op::Max: return a > b || std::isnan(a) ? a : b;
      default: return a < b || std::isnan(a) ? a : b;
    }
  }
}

// Without a branch, since which chunk wins is anyone's guess.
template <class T, class Position>
void join_positions(bool is_max, std::int64_t count, const T* totals, const T* parts, Position* own,
                    const Position* others) {
  if constexpr (!std::is_class_v<T>) {
    const auto is_beyond = [&](T a, T b) -> int {
      return int{!std::isnan(b)} & (int{std::isnan(a)} | int{is_max ? a > b : a < b});
    };
    for (std::int64_t i = 0; i < count; ++i) {
      const int takes = is_beyond(parts[i], totals[i]) |
                        (int{others[i] < own[i]} & ~is_beyond(totals[i], parts[i]));
      own[i] += takes * (others[i] - own[i]);
    }
  }
}

}  // namespace

void start_totals(const Stage& stage, const StageLayout& layout, std::int64_t count,
                  std::byte* state) {
  for (const Accumulation& sum : stage.accumulations) {
    ir::dispatch(sum.dtype, [&]<class T>(T) {
      std::fill_n(reinterpret_cast<T*>(state + layout.sources[sum.operand].place), count,
                  ir::from_bits<T>(ir::identity(sum.reduction, sum.dtype)));
    });
    if (sum.position < 0) continue;
    const OperandSource& positions = layout.sources[sum.position_operand];
    std::memset(state + positions.place, 0, count * itemsize(positions.dtype));
  }
}

void join_totals(const Stage& stage, const StageLayout& layout, std::int64_t count,
                 std::byte* first, const std::byte* later) {
  for (const Accumulation& sum : stage.accumulations) {
    ir::dispatch(sum.dtype, [&]<class T>(T) {
      const std::size_t place = layout.sources[sum.operand].place;
      T* totals = reinterpret_cast<T*>(first + place);
      const T* parts = reinterpret_cast<const T*>(later + place);
      if (sum.position >= 0) {
        const OperandSource& positions = layout.sources[sum.position_operand];
        const auto join = [&]<class Position>(Position) {
          join_positions(sum.reduction == ir::Op::Max, count, totals, parts,
                         reinterpret_cast<Position*>(first + positions.place),
                         reinterpret_cast<const Position*>(later + positions.place));
        };
        positions.dtype == DType::Int32 ? join(std::int32_t{}) : join(std::int64_t{});
      }
      for (std::int64_t i = 0; i < count; ++i)
        totals[i] = combine(sum.reduction, totals[i], parts[i]);
    });
  }
}

}  // namespace lazuli::cpu
