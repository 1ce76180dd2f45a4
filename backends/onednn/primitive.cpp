#include "backends/onednn/primitive.hpp"

#include <string_view>

#include "runtime/immortal.hpp"

namespace lazuli::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using Memory = dnnl::memory;

constexpr std::size_t kMaxPostOps = 32;

// Only algorithms that pass NaN on. oneDNN's relu, clip, exp, max and min do not. Its log is
// inaccurate near 1, and its gelu is 0 from -5.5 down.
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
    case ir::Op::Silu: return append(Algorithm::eltwise_swish, 1);
    default: return false;
  }
}

bool append_binary(dnnl::post_ops& chain, const ir::PostOp& post_op, const Memory::desc& operand) {
  const auto append = [&](Algorithm algorithm) {
    chain.append_binary(algorithm, operand);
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

bool has_sigmoid(const dnnl::post_ops& chain) {
  for (int i = 0; i < chain.len(); ++i) {
    if (chain.kind(i) != dnnl::primitive::kind::eltwise) continue;
    Algorithm algorithm{};
    float alpha = 0, beta = 0;
    chain.get_params_eltwise(i, algorithm, alpha, beta);
    if (algorithm == Algorithm::eltwise_logistic) return true;
  }
  return false;
}

}  // namespace

// Each set's value has the bits of those that it extends.
bool has_isa(dnnl::cpu_isa isa) {
  const auto needed = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

const dnnl::engine& engine() {
  static runtime::Immortal<dnnl::engine> instance([] {
    // Its own cache counts primitives and not bytes, and would keep all that ours lets go.
    dnnl::set_primitive_cache_capacity(0);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }());
  return instance.value;
}

Memory::desc describe(const ir::Layout& layout, DType dtype) {
  return {Memory::dims(layout.shape.begin(), layout.shape.end()),
          dtype == DType::Float32 ? Memory::data_type::f32 : Memory::data_type::bf16,
          Memory::dims(layout.strides.begin(), layout.strides.end())};
}

std::optional<dnnl::primitive_attr> attributes_for(DType dtype,
                                                   std::span<const ir::PostOp> post_ops,
                                                   std::span<const ir::Layout> operands) {
  // Without these instructions oneDNN emulates bfloat16, which is slower than float32.
  const bool is_fast_type = dtype == DType::Float32 ||
                            (dtype == DType::BFloat16 && has_isa(dnnl::cpu_isa::avx512_core_bf16));
  if (!is_fast_type || post_ops.size() > kMaxPostOps) return std::nullopt;
  dnnl::post_ops chain;
  auto operand = operands.begin();
  for (const ir::PostOp& post_op : post_ops) {
    const bool added = post_op.has_operand()
                           ? append_binary(chain, post_op, describe(*operand++, dtype))
                           : append_unary(chain, post_op.op);
    if (!added) return std::nullopt;
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(chain);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // Its own is not thread-safe.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

bool is_usable(const dnnl::primitive_desc_base& description) {
  if (!description) return false;
  const std::string_view name = description.impl_info_str();
  if (name.find("ref") != std::string_view::npos) return false;
  // The other kernels may run their post-ops as scalar code, whose sigmoid of NaN is 0.
  const bool generates_post_ops = name.starts_with("brg") || name.starts_with("jit");
  return generates_post_ops || !has_sigmoid(description.get_primitive_attr().get_post_ops());
}

}  // namespace lazuli::onednn
