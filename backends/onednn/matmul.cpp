#include <algorithm>
#include <cstring>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "backends/onednn/backend.hpp"
#include "backends/onednn/canonical.hpp"
#include "lazuli/error.hpp"
#include "runtime/counters.hpp"
#include "runtime/immortal.hpp"
#include "runtime/parallel.hpp"
#include "runtime/storage.hpp"

namespace lazuli::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using Description = dnnl::matmul::primitive_desc;
using Memory = dnnl::memory;

constexpr std::size_t kMaxPostOps = 32;
constexpr std::size_t kMaxCachedChoices = 512;
// Smaller weights stay in the cache, where their layout hardly matters.
constexpr std::size_t kSmallestPacked = std::size_t{64} << 10;

const dnnl::engine& engine() {
  static runtime::Immortal<dnnl::engine> instance(dnnl::engine::kind::cpu, 0);
  return instance.value;
}

Memory::desc describe(const ir::Layout& layout) {
  return {Memory::dims(layout.shape.begin(), layout.shape.end()), Memory::data_type::f32,
          Memory::dims(layout.strides.begin(), layout.strides.end())};
}

// Only algorithms that pass NaN on. oneDNN's relu, clip, exp, max and min do not, and its log is
// inaccurate near 1.
bool append_unary(dnnl::post_ops& chain, ir::Op op) {
  const auto append = [&](Algorithm algorithm, float alpha = 0) {
    chain.append_eltwise(algorithm, alpha, 0);
    return true;
  };
  switch (op) {
    case ir::Op::Relu: return append(Algorithm::eltwise_elu);  // With alpha 0.
    case ir::Op::Neg: return append(Algorithm::eltwise_linear, -1);
    case ir::Op::Abs: return append(Algorithm::eltwise_abs);
    case ir::Op::Sqrt: return append(Algorithm::eltwise_sqrt);
    case ir::Op::Round: return append(Algorithm::eltwise_round);
    case ir::Op::Tanh: return append(Algorithm::eltwise_tanh);
    case ir::Op::Sigmoid: return append(Algorithm::eltwise_logistic);
    case ir::Op::Gelu: return append(Algorithm::eltwise_gelu_erf);
    case ir::Op::Silu: return append(Algorithm::eltwise_swish, 1);
    default: return false;
  }
}

bool append_binary(dnnl::post_ops& chain, const ir::PostOp& post_op, const ir::Layout& operand) {
  const auto append = [&](Algorithm algorithm) {
    chain.append_binary(algorithm, describe(operand));
    return true;
  };
  if (post_op.accumulates) {
    chain.append_sum();
    return true;
  }
  switch (post_op.op) {
    case ir::Op::Add: return append(Algorithm::binary_add);
    case ir::Op::Sub: return append(Algorithm::binary_sub);
    case ir::Op::Mul: return append(Algorithm::binary_mul);
    case ir::Op::Div: return append(Algorithm::binary_div);
    default: return false;
  }
}

// Creating the description is the only test of support. `problem` is in canonical form.
std::optional<Description> find_kernel(const ir::MatmulProblem& problem, bool packed) {
  if (problem.dtype != DType::Float32 || problem.post_ops.size() > kMaxPostOps) return std::nullopt;
  dnnl::post_ops chain;
  auto operand = problem.operands.begin();
  for (const ir::PostOp& post_op : problem.post_ops) {
    const bool added = post_op.has_operand() ? append_binary(chain, post_op, *operand++)
                                             : append_unary(chain, post_op.op);
    if (!added) return std::nullopt;
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(chain);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Its own is not thread-safe.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  Memory::desc b = describe(problem.b);
  if (packed) b = {b.get_dims(), Memory::data_type::f32, Memory::format_tag::any};
  Description found(engine(), describe(problem.a), b,
                    describe(ir::Layout::row_major(problem.shape)), attributes,
                    /*allow_empty=*/true);
  if (!found || std::string_view(found.impl_info_str()).find("ref") != std::string_view::npos) {
    return std::nullopt;
  }
  return found;
}

struct Choice {
  ir::MatmulProblem problem;
  Description description;
  std::optional<Description> packed = std::nullopt;  // For blocked weights, if they could pay.
};

// Which kernel oneDNN picks depends on the number of axes, even on axes of size 1. Its best is
// "brg". With two axes a column operand falls to the reference kernel, with three a bias falls to
// one with slow post-ops, and with four the weights are not packed.
std::optional<Choice> choose_kernel(const ir::MatmulProblem& problem) {
  std::optional<Choice> best;
  for (std::size_t rank = 2; rank <= 4; ++rank) {
    const std::optional<ir::MatmulProblem> form = canonical_form(problem, rank);
    if (!form) break;
    rank = form->shape.size();
    const std::optional<Description> found = find_kernel(*form, false);
    if (!found) continue;
    if (std::string_view(found->impl_info_str()).starts_with("brg")) return Choice{*form, *found};
    if (!best) best = {*form, *found};
  }
  return best;
}

std::optional<Description> find_packed_kernel(const ir::MatmulProblem& problem) {
  const ir::Layout& b = problem.b;
  const bool is_one_matrix = ir::element_count(b.shape) == problem.depth() * problem.columns();
  if (!is_one_matrix || ir::byte_count(b.shape, problem.dtype) < kSmallestPacked)
    return std::nullopt;
  std::optional<Description> packed = find_kernel(problem, true);
  return packed && packed->weights_desc().get_inner_nblks() > 0 ? packed : std::nullopt;
}

// A description takes a third of a millisecond, and the passes ask about each layer several times.
std::shared_ptr<const std::optional<Choice>> cached_choice(const ir::MatmulProblem& problem,
                                                           int threads) {
  static runtime::Immortal<runtime::Cache<std::optional<Choice>>> choices(kMaxCachedChoices,
                                                                          SIZE_MAX);
  runtime::Key key{threads, static_cast<std::int64_t>(problem.dtype), std::ssize(problem.shape),
                   std::ssize(problem.post_ops)};
  for (const ir::PostOp& post_op : problem.post_ops)
    key.push_back(2 * static_cast<int>(post_op.op) + post_op.accumulates);
  const auto put = [&](const ir::Layout& layout) {
    key.push_back(layout.offset);
    key.insert(key.end(), layout.shape.begin(), layout.shape.end());
    key.insert(key.end(), layout.strides.begin(), layout.strides.end());
  };

  put(problem.a);
  put(problem.b);
  std::ranges::for_each(problem.operands, put);
  return choices.value.find_or_make(key, [&] {
    const runtime::LibraryThreads limit(threads);
    auto choice = std::make_shared<std::optional<Choice>>(choose_kernel(problem));
    if (*choice) (*choice)->packed = find_packed_kernel((*choice)->problem);
    return choice;
  });
}

// oneDNN generates code for each primitive, so one is made only when it first runs.
class LazyPrimitive {
 public:
  explicit LazyPrimitive(Description description) : description_(std::move(description)) {}

  [[nodiscard]] const Description& description() const { return description_; }

  const dnnl::matmul& get() const {
    const std::scoped_lock lock(mutex_);
    if (!primitive_) {
      const runtime::TimedEvent event(runtime::counters.library_setups, runtime::kLibraryEvent,
                                      "onednn");
      primitive_ = dnnl::matmul(description_);
    }
    return primitive_;
  }

 private:
  Description description_;
  mutable std::mutex mutex_;
  mutable dnnl::matmul primitive_;
};

class MatmulKernel final : public runtime::Kernel {
 public:
  MatmulKernel(Choice choice, int threads)
      : problem_(std::move(choice.problem)),
        threads_(threads),
        plain_(std::move(choice.description)) {
    if (!choice.packed) return;
    const ir::Layout& b = problem_.b;
    // Other plans share the copy if they read the same window in the same blocks.
    const Memory::desc blocked = choice.packed->weights_desc();
    pack_key_ = {b.offset, problem_.depth(), problem_.columns(), b.strides[b.strides.size() - 2],
                 b.strides.back()};
    for (const Memory::dims& part :
         {blocked.get_strides(), blocked.get_inner_blks(), blocked.get_inner_idxs()}) {
      pack_key_.insert(pack_key_.end(), part.begin(), part.end());
    }
    packed_.emplace(std::move(*choice.packed));
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const runtime::LibraryThreads threads(threads_);
    try {
      execute(buffers, scratch.data());
    } catch (const dnnl::error& error) {
      Site{"matmul"}.fail("oneDNN failed: ", error.what());
    }
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return std::max(plain_.description().scratchpad_desc().get_size(),
                    packed_ ? packed_->description().scratchpad_desc().get_size() : 0);
  }
  [[nodiscard]] std::string backend() const override { return "onednn"; }
  [[nodiscard]] std::string implementation() const override {
    return plain_.description().impl_info_str();
  }

 private:
  static Memory wrap(const ir::Layout& layout, const runtime::Buffer& buffer) {
    return {describe(layout), engine(), buffer.data + layout.offset * sizeof(float)};
  }

  std::shared_ptr<const runtime::Storage> packed_weights(const Description& description,
                                                         const runtime::Buffer& b,
                                                         const dnnl::stream& stream) const {
    const auto pack = [&] {
      auto copy = std::make_shared<runtime::Storage>(description.weights_desc().get_size(), nullptr,
                                                     nullptr);
      Memory from = wrap(problem_.b, b);
      Memory to(description.weights_desc(), engine(), copy->data());
      runtime::counters.launches.add();
      dnnl::reorder(from, to).execute(stream, from, to);
      return copy;
    };
    return b.storage->packed(pack_key_, pack);
  }

  void execute(std::span<const runtime::Buffer> buffers, std::byte* scratch) const {
    dnnl::stream stream(engine());
    const LazyPrimitive* primitive = &plain_;
    std::shared_ptr<const runtime::Storage> weights;
    if (packed_ && buffers[1].storage != nullptr) {
      weights = packed_weights(packed_->description(), buffers[1], stream);
      if (weights) primitive = &*packed_;
    }
    const Description& description = primitive->description();
    std::byte* result = buffers.back().data;
    std::unordered_map<int, Memory> arguments{
        {DNNL_ARG_SRC, wrap(problem_.a, buffers[0])},
        {DNNL_ARG_WEIGHTS, weights ? Memory(description.weights_desc(), engine(), weights->data())
                                   : wrap(problem_.b, buffers[1])},
        {DNNL_ARG_DST, Memory(description.dst_desc(), engine(), result)},
        {DNNL_ARG_SCRATCHPAD, Memory(description.scratchpad_desc(), engine(), scratch)}};
    std::size_t next = 0;
    for (int i = 0; i < std::ssize(problem_.post_ops); ++i) {
      if (!problem_.post_ops[i].has_operand()) continue;
      const Memory operand = wrap(problem_.operands[next], buffers[2 + next]);
      ++next;
      if (!problem_.post_ops[i].accumulates) {
        arguments.emplace(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1, operand);
      } else if (operand.get_data_handle() != result) {
        std::memcpy(result, operand.get_data_handle(),
                    ir::byte_count(problem_.shape, problem_.dtype));
      }
    }
    primitive->get().execute(stream, arguments);
    stream.wait();
  }

  ir::MatmulProblem problem_;
  int threads_;
  LazyPrimitive plain_;
  std::optional<LazyPrimitive> packed_;
  runtime::Key pack_key_;
};

}  // namespace

std::string version() {
  const dnnl::version_t& number = *dnnl::version();
  return cat("oneDNN ", number.major, '.', number.minor, '.', number.patch);
}

bool supports(const ir::MatmulProblem& problem, int threads) {
  return cached_choice(problem, threads)->has_value();
}

std::unique_ptr<runtime::Kernel> compile_matmul(const ir::MatmulProblem& problem, int threads) {
  std::optional<Choice> choice = *cached_choice(problem, threads);
  if (!choice) internal_error("oneDNN has no kernel for a matmul that it accepted");
  return std::make_unique<MatmulKernel>(std::move(*choice), threads);
}

}  // namespace lazuli::onednn
