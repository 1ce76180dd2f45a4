// What the passes may ask of a device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/plan.hpp"
#include "ir/thresholds.hpp"

namespace lazuli::ir {

class Target {
 public:
  explicit Target(int thread_count = 1, const Thresholds& sizes = kDefaultThresholds)
      : threads(thread_count), thresholds(sizes) {}
  virtual ~Target() = default;

  // The cheapest way to run exactly this work: these types, strides and post-ops. A contraction may
  // have none, and `legalize` then rewrites it. A FusedProduct or an Attention may have none, and
  // its parts then stay apart. All other work has one.
  [[nodiscard]] virtual std::optional<Choice> choose(const Work& work) const = 0;
  // The same for work that one thread runs by itself, as a tile of a band.
  [[nodiscard]] virtual std::optional<Choice> choose_for_tile(const Work& /*work*/) const {
    return std::nullopt;
  }
  // Changes those choices that depend on what else the plan has.
  virtual void revise_choices(std::span<Step> /*steps*/) const {}
  // Whether two independent loops finish sooner with one thread each than one after the other.
  [[nodiscard]] virtual bool runs_side_by_side(const Control& /*one*/,
                                               const Control& /*other*/) const {
    return false;
  }
  // Every method that `choose`, `choose_for_tile` and `revise_choices` can give. The random graphs
  // must reach each one.
  [[nodiscard]] virtual std::vector<Method> methods() const = 0;

  // About how many cycles one core needs for the loop, if its data is in the cache. A target that
  // does not say is given no folds, and no bands of loops.
  [[nodiscard]] virtual std::optional<double> cycles(const LoopProgram& /*program*/) const {
    return std::nullopt;
  }
  // Whether it has sorts that give values, and not positions.
  [[nodiscard]] virtual bool sorts_values() const { return false; }
  // Whether `choose` accepts Segments. If not, `legalize` makes a scatter of them.
  [[nodiscard]] virtual bool sums_segments() const { return false; }
  // Whether `choose` ever accepts a FusedProduct or an Attention.
  [[nodiscard]] virtual bool fuses_products() const { return false; }
  // Whether its results are in the host's memory, where they can be put in order when asked for.
  [[nodiscard]] virtual bool turns_results() const { return false; }
  // Whether it generates code for a ScalarProgram.
  [[nodiscard]] virtual bool runs_scalar_programs() const { return false; }
  [[nodiscard]] virtual bool has_fast_float64() const { return false; }
  [[nodiscard]] virtual bool has_float64() const { return true; }
  // In bytes.
  [[nodiscard]] virtual std::size_t largest_buffer() const { return SIZE_MAX; }

  // A pass asks through these two, so that a plan for other sizes asks again. An estimate is
  // rounded, and is kNever for what cannot be done.
  static constexpr std::int64_t kNever = std::int64_t{1} << 60;
  using Estimator = double (*)(const Target& target, const Work& work, std::int64_t argument);
  [[nodiscard]] Size estimate(Estimator estimator, const Work& work, Size argument = 0) const;
  // That of `choose`.
  [[nodiscard]] Size cost(const Work& work) const;

  const int threads;  // Of the host, that run a plan.
  const Thresholds thresholds;
};

}  // namespace lazuli::ir
