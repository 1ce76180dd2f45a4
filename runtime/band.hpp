// Runs the steps of a band: all of them on one tile, and then on the next.
#pragma once

#include <span>
#include <vector>

#include "ir/plan.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::runtime {

using Buffers = detail::SmallVector<Buffer, 12>;

class BandRunner {
 public:
  BandRunner(const ir::Plan& plan, const ir::Band& band, const Kernels& kernels, int threads);

  [[nodiscard]] std::size_t scratch_bytes() const { return threads_ * worker_bytes_; }

  // `buffers` are those of each step. Returns a share of the whole time for each.
  std::vector<Interval> run(std::span<const Buffers> buffers, const Block& scratch) const;

 private:
  void run_step(int number, const Buffers& whole, std::int64_t point, std::byte* scratch) const;
  [[nodiscard]] ir::Dims tiles_of(std::int64_t item) const;

  const ir::Plan& plan_;
  const ir::Band& band_;
  const Kernels& kernels_;
  int threads_;
  Shape items_;  // Of work, along each axis.
  std::size_t worker_bytes_ = 0;
};

}  // namespace lazuli::runtime
