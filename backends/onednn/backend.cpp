// Creating a primitive's description is the only test of support, so the answers are cached.
#include "backends/onednn/backend.hpp"

#include <algorithm>
#include <set>

#include "backends/onednn/primitive.hpp"
#include "ir/key.hpp"
#include "runtime/cache.hpp"
#include "runtime/cached.hpp"
#include "runtime/immortal.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::onednn {
namespace {

// A multiply-add of oneDNN, beside one of a fused loop. Instructions for bfloat16 do two at once,
// and AMX many more.
double multiply_add_cost(DType dtype) {
  if (dtype != DType::BFloat16) return 0.25;
  return has_isa(dnnl::cpu_isa::avx512_core_amx) ? 0.04 : 0.13;
}

// The share of a convolution's taps that meet the input. oneDNN skips those in the padding.
double share_inside(const ir::Contraction& problem) {
  const ir::Convolution& geometry = *problem.convolution;
  if (geometry.is_transposed || geometry.gives_weights) return 1;
  double share = 1;
  for (std::size_t axis = 0; axis < geometry.rank(); ++axis) {
    const auto results = static_cast<double>(problem.shape[axis + 1]);
    const std::int64_t taps = problem.b.shape[axis + 2], step = geometry.step[axis];
    double inside = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t first = tap * geometry.dilation[axis] - geometry.before[axis];
      const std::int64_t last = first + (problem.shape[axis + 1] - 1) * step;
      const std::int64_t outside = std::max<std::int64_t>(-first, 0) +
                                   std::max<std::int64_t>(last + 1 - problem.a.shape[axis + 1], 0);
      inside += std::max(results - static_cast<double>(outside) / static_cast<double>(step), 0.0);
    }
    share *= inside / (results * static_cast<double>(taps));
  }
  return share;
}

// Each call binds its memory anew, and each shape needs a primitive.
constexpr double kCallCost = 50000;

constexpr std::size_t kMaxCachedBytes = std::size_t{8} << 20;

struct Answer : runtime::Cached {
  static constexpr std::size_t kSetupBytes = std::size_t{8} << 10;

  explicit Answer(std::optional<Setup> found)
      : Cached(found ? kSetupBytes : sizeof(Answer)), setup(std::move(found)) {}
  std::optional<Setup> setup;
};

runtime::Cache<Answer>& answers() {
  static runtime::Immortal<runtime::Cache<Answer>> cache(SIZE_MAX, kMaxCachedBytes);
  return cache.value;
}

bool gives_weights(const ir::Contraction& problem) {
  return problem.convolution && problem.convolution->gives_weights;
}

// Each thread then sums a part, so the bits would depend on how many there are.
bool may_split_depth(const ir::Contraction& problem, int threads) {
  return !problem.convolution && problem.depth() >= 2048 &&
         ir::element_count(problem.shape) < 8192 * threads;
}

// Of a, b and the post-ops' operands.
ir::Dims offsets_of(const ir::Contraction& problem) {
  ir::Dims offsets{problem.a.offset, problem.b.offset};
  for (const ir::Layout& operand : problem.operands) offsets.push_back(operand.offset);
  return offsets;
}

// A kernel adds the offsets to its pointers, so one primitive serves them all.
ir::Contraction without_offsets(ir::Contraction problem) {
  problem.a.offset = problem.b.offset = 0;
  for (ir::Layout& operand : problem.operands) operand.offset = 0;
  return problem;
}

std::optional<Setup> choose(const ir::Contraction& problem) {
  if (gives_weights(problem)) return choose_weight_gradient(problem);
  std::optional<Setup> setup =
      problem.convolution ? choose_convolution(problem) : choose_matmul(problem);
  if (setup && setup->packed) {
    setup->reorder =
        CachedPrimitive::reorder(describe(setup->problem.b, problem.dtype), setup->packed->weights);
  }
  return setup;
}

runtime::Key key_of(const ir::Contraction& problem, int threads) {
  runtime::Key key{threads};
  ir::append_key(key, without_offsets(problem));
  return key;
}

// A description takes a third of a millisecond, and the passes ask about each layer several times.
// Null if oneDNN has no kernel.
std::shared_ptr<const Setup> cached_setup(const ir::Contraction& problem, int threads) {
  const auto answer = answers().find_or_make(key_of(problem, threads), [&] {
    const runtime::LibraryThreads limit(threads);
    return std::make_shared<Answer>(
        calling_onednn([&] { return choose(without_offsets(problem)); }));
  });
  return answer->setup ? std::shared_ptr<const Setup>(answer, &*answer->setup) : nullptr;
}

class OneDnn final : public cpu::Library {
 public:
  [[nodiscard]] std::string_view name() const override { return "onednn"; }

  // It works in blocks too, and with few rows it waits for memory.
  [[nodiscard]] double least_cost(const ir::Contraction& problem) const override {
    constexpr std::int64_t kFewRows = 8, kFewColumns = 16;
    const double operations = problem.convolution
                                  ? ir::operation_count(problem) * share_inside(problem)
                                  : ir::padded_operation_count(problem, kFewRows, kFewColumns);
    const auto results = static_cast<double>(ir::element_count(problem.shape));
    double cost = multiply_add_cost(problem.dtype) * operations + kCallCost;
    for (const ir::PostOp& post_op : problem.post_ops)
      cost += results * (info(post_op.op).cost + 1);
    return cost;
  }

  // Its reference kernels are hundreds of times slower, and so count as none.
  [[nodiscard]] std::optional<double> cost(const ir::Contraction& problem,
                                           int threads) const override {
    const std::shared_ptr<const Setup> setup = cached_setup(problem, threads);
    if (!setup) return std::nullopt;
    // Groups that do not fill its vectors get an older kernel, of half the speed at best.
    const bool is_slow = problem.convolution && problem.b.shape[0] > 1 &&
                         problem.b.shape[1] % (has_isa(dnnl::cpu_isa::avx512_core) ? 16 : 8) != 0 &&
                         setup->packed && !setup->packed->implementation.starts_with("br");
    return least_cost(problem) * (is_slow ? 2 : 1);
  }

  // With 16 vector registers, oneDNN works out these functions one vector at a time, and spills.
  // Its gelu loses the negative tail, and so is never used. In bfloat16 it would not round
  // between the ops, as every other backend does.
  [[nodiscard]] std::size_t own_post_ops(const ir::Contraction& problem,
                                         bool is_large) const override {
    if (ir::is_half(problem.dtype)) return 0;
    constexpr std::array kSlow{ir::Op::Gelu, ir::Op::Sigmoid, ir::Op::Silu, ir::Op::Tanh};
    const std::vector<ir::PostOp>& chain = problem.post_ops;
    const auto first_left = is_large && !has_isa(dnnl::cpu_isa::avx512_core)
                                ? std::ranges::find_first_of(chain, kSlow, {}, &ir::PostOp::op)
                                : std::ranges::find(chain, ir::Op::Gelu, &ir::PostOp::op);
    return first_left - chain.begin();
  }

  // A plan with more primitives than the cache holds would make each again on every run. There is
  // room for twice as many: for a second plan that takes turns with it, or a second size of team.
  void expect(std::span<const ir::Contraction* const> problems) const override {
    std::set<runtime::Key> distinct;
    for (const ir::Contraction* problem : problems) distinct.insert(key_of(*problem, 1));
    keep_room_for_primitives(2 * distinct.size());
  }

  [[nodiscard]] std::unique_ptr<runtime::Kernel> compile(const ir::Contraction& problem,
                                                         int threads) const override {
    if (!cached_setup(problem, threads))
      internal_error("oneDNN has no kernel for a problem that it accepted");
    const auto make = [problem](int team) {
      const std::shared_ptr<const Setup> setup = cached_setup(problem, team);
      const auto maker = gives_weights(problem) ? make_weight_gradient_kernel : make_kernel;
      return setup ? calling_onednn([&] { return maker(setup, offsets_of(problem), team); })
                   : nullptr;
    };
    if (threads == 1 || problem.convolution || may_split_depth(problem, threads))
      return make(threads);
    return for_any_team(make, threads);
  }
};

}  // namespace

const cpu::Library& library() {
  static runtime::Immortal<OneDnn> instance;
  return instance.value;
}

std::string version() {
  const dnnl::version_t& number = *dnnl::version();
  return cat("oneDNN ", number.major, '.', number.minor, '.', number.patch);
}

void clear_caches() {
  answers().clear();
  clear_primitives();
}

}  // namespace lazuli::onednn
