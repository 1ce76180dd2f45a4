// The cost model of loops. It chooses among the forms of a program and the axes of its tiles, and
// it tells the passes what a fold or a band would gain.
#pragma once

#include <vector>

#include "backends/cpu/tiling.hpp"

namespace lazuli::cpu {

class LoopCost {
 public:
  LoopCost(const ir::LoopProgram& program, int vector_bytes);

  // For one core, and data that is in the cache, though not in its first level.
  [[nodiscard]] double cycles(const Tiling& tiling) const;
  // How often each row is gone over.
  [[nodiscard]] int passes() const { return passes_; }
  [[nodiscard]] std::int64_t lanes() const { return lanes_; }

 private:
  struct Value {
    std::uint64_t axes = 0;  // A bit for each along which it changes.
    double cycles = 0;       // For one vector, at each point.
    int after = 0;           // The passes that come before it.
  };

  [[nodiscard]] double arithmetic(const Tiling& tiling) const;
  [[nodiscard]] double overhead(const Tiling& tiling) const;
  [[nodiscard]] double traffic(const Tiling& tiling) const;
  [[nodiscard]] double packing(const Tiling& tiling, int number) const;

  const ir::LoopProgram& program_;
  std::vector<Value> values_;
  std::vector<double> bytes_;  // Of an element of each access; 0 if nothing uses it.
  std::int64_t lanes_;
  int passes_ = 1;
  int reductions_ = 0;
};

}  // namespace lazuli::cpu
