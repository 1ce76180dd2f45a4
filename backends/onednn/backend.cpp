// Creating a primitive's description is the only test of support, so the answers are cached.
#include "backends/onednn/backend.hpp"

#include <algorithm>
#include <set>

#include "backends/onednn/primitive.hpp"
#include "runtime/cache.hpp"
#include "runtime/cached.hpp"
#include "runtime/immortal.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::onednn {
namespace {

constexpr std::size_t kMaxCachedBytes = std::size_t{8} << 20;

struct Answer : runtime::Cached {
  static constexpr std::size_t kChoiceBytes = std::size_t{8} << 10;

  explicit Answer(std::optional<Choice> found)
      : Cached(found ? kChoiceBytes : sizeof(Answer)), choice(std::move(found)) {}
  std::optional<Choice> choice;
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

std::optional<Choice> choose(ir::Contraction problem) {
  problem.a.offset = problem.b.offset = 0;
  for (ir::Layout& operand : problem.operands) operand.offset = 0;
  if (gives_weights(problem)) return choose_weight_gradient(problem);
  std::optional<Choice> choice =
      problem.convolution ? choose_convolution(problem) : choose_matmul(problem);
  if (choice && choice->packed) {
    choice->reorder = CachedPrimitive::reorder(describe(choice->problem.b, problem.dtype),
                                               choice->packed->weights);
  }
  return choice;
}

runtime::Key key_of(const ir::Contraction& problem, int threads) {
  runtime::Key key{threads, static_cast<std::int64_t>(problem.dtype), std::ssize(problem.shape),
                   std::ssize(problem.post_ops)};
  for (const ir::PostOp& post_op : problem.post_ops)
    key.push_back(2 * static_cast<int>(post_op.op) + post_op.accumulates);
  key.push_back(!problem.convolution ? 0 : problem.convolution->is_transposed ? 2 : 1);
  if (gives_weights(problem)) std::ranges::copy(problem.shape, std::back_inserter(key));
  if (problem.convolution)
    std::ranges::copy(problem.convolution->attributes(), std::back_inserter(key));
  const auto put = [&](const ir::Layout& layout) {
    key.insert(key.end(), layout.shape.begin(), layout.shape.end());
    key.insert(key.end(), layout.strides.begin(), layout.strides.end());
  };

  put(problem.a);
  put(problem.b);
  std::ranges::for_each(problem.operands, put);
  return key;
}

// A description takes a third of a millisecond, and the passes ask about each layer several times.
// Null if oneDNN has no kernel.
std::shared_ptr<const Choice> cached_choice(const ir::Contraction& problem, int threads) {
  const auto answer = answers().find_or_make(key_of(problem, threads), [&] {
    const runtime::LibraryThreads limit(threads);
    return std::make_shared<Answer>(calling_onednn([&] { return choose(problem); }));
  });
  return answer->choice ? std::shared_ptr<const Choice>(answer, &*answer->choice) : nullptr;
}

}  // namespace

std::string version() {
  const dnnl::version_t& number = *dnnl::version();
  return cat("oneDNN ", number.major, '.', number.minor, '.', number.patch);
}

bool supports(const ir::Contraction& problem, int threads) {
  return cached_choice(problem, threads) != nullptr;
}

// With 16 vector registers, oneDNN works out these functions one vector at a time, and spills.
// Its gelu loses the negative tail, and so is never used.
std::optional<ir::Contraction> before_slow_post_ops(const ir::Contraction& problem) {
  constexpr std::int64_t kWorthCompiling = 1 << 15;
  constexpr std::array kSlow{ir::Op::Gelu, ir::Op::Sigmoid, ir::Op::Silu, ir::Op::Tanh};
  const bool pays =
      !has_isa(dnnl::cpu_isa::avx512_core) && ir::element_count(problem.shape) >= kWorthCompiling;
  const auto slow = pays ? std::ranges::find_first_of(problem.post_ops, kSlow, {}, &ir::PostOp::op)
                         : std::ranges::find(problem.post_ops, ir::Op::Gelu, &ir::PostOp::op);
  if (slow == problem.post_ops.end()) return std::nullopt;
  ir::Contraction head = problem;
  head.post_ops.resize(slow - problem.post_ops.begin());
  head.operands.resize(std::ranges::count_if(head.post_ops, &ir::PostOp::has_operand));
  return head;
}

std::unique_ptr<runtime::Kernel> compile(const ir::Contraction& problem, int threads) {
  if (!supports(problem, threads))
    internal_error("oneDNN has no kernel for a problem that it accepted");
  const auto make = [problem](int team) {
    const std::shared_ptr<const Choice> choice = cached_choice(problem, team);
    const auto maker = gives_weights(problem) ? make_weight_gradient_kernel : make_kernel;
    return choice ? calling_onednn([&] { return maker(choice, offsets_of(problem), team); })
                  : nullptr;
  };
  if (threads == 1 || gives_weights(problem) || may_split_depth(problem, threads))
    return make(threads);
  return for_any_team(make, threads);
}

// Twice as many, for a second plan that takes turns with it, or a second size of team.
void keep_room_for(const ir::Plan& plan) {
  std::set<runtime::Key> distinct;
  for (const ir::Step& step : plan.steps) {
    if (const auto* problem = std::get_if<ir::Contraction>(&step.work))
      distinct.insert(key_of(*problem, 1));
  }
  keep_room_for_primitives(2 * distinct.size());
}

void clear_caches() {
  answers().clear();
  clear_primitives();
}

}  // namespace lazuli::onednn
