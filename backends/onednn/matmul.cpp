// Finds oneDNN's best kernel for a matmul.
#include <string_view>

#include "backends/onednn/canonical.hpp"
#include "backends/onednn/primitive.hpp"

namespace lazuli::onednn {
namespace {

using Description = dnnl::primitive_desc;
using Memory = dnnl::memory;

// Smaller weights stay in the cache, where their layout hardly matters.
constexpr std::size_t kSmallestPacked = std::size_t{64} << 10;

// `problem` is in canonical form.
std::optional<Description> find_kernel(const ir::Contraction& problem, bool packed) {
  // For a batch of transposed matrices times a column, oneDNN reads a post-op's operand from the
  // wrong places.
  const bool is_batch = ir::element_count(problem.shape) > problem.rows();
  if (problem.columns() == 1 && is_batch && problem.a.strides.back() != 1 &&
      !problem.operands.empty())
    return std::nullopt;
  const auto attributes = attributes_for(problem.dtype, problem.post_ops, problem.operands);
  if (!attributes) return std::nullopt;
  Memory::desc b = describe(problem.b, problem.dtype);
  if (packed) b = {b.get_dims(), b.get_data_type(), Memory::format_tag::any};
  const Description found =
      dnnl::matmul::primitive_desc(engine(), describe(problem.a, problem.dtype), b,
                                   describe(ir::Layout::row_major(problem.shape), problem.dtype),
                                   *attributes, /*allow_empty=*/true);
  return is_fast(found) ? std::optional(found) : std::nullopt;
}

std::optional<Description> find_packed_kernel(const ir::Contraction& problem) {
  const ir::Layout& b = problem.b;
  const bool is_one_matrix = ir::element_count(b.shape) == problem.depth() * problem.columns();
  if (!is_one_matrix || ir::byte_count(b.shape, problem.dtype) < kSmallestPacked)
    return std::nullopt;
  std::optional<Description> packed = find_kernel(problem, true);
  return packed && packed->weights_desc().get_inner_nblks() > 0 ? packed : std::nullopt;
}

}  // namespace

// Which kernel oneDNN picks depends on the number of axes, even on axes of size 1. Its best is
// "brg". With two axes a column operand falls to the reference kernel, with three a bias falls to
// one with slow post-ops, and with four the weights are not packed.
std::optional<Choice> choose_matmul(const ir::Contraction& problem) {
  std::optional<Choice> best;
  for (std::size_t rank = 2; rank <= 4; ++rank) {
    const std::optional<ir::Contraction> form = canonical_form(problem, rank);
    if (!form) break;
    rank = form->shape.size();
    const std::optional<Description> found = find_kernel(*form, false);
    if (!found) continue;
    const bool is_best = std::string_view(found->impl_info_str()).starts_with("brg");
    if (is_best || !best) best = {*form, found, std::nullopt};
    if (is_best) break;
  }
  if (best) best->packed = find_packed_kernel(best->problem);
  return best;
}

}  // namespace lazuli::onednn
