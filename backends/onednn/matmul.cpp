// Finds oneDNN's best kernel for a matmul.
#include "backends/onednn/canonical.hpp"
#include "backends/onednn/primitive.hpp"

namespace lazuli::onednn {
namespace {

using Memory = dnnl::memory;

// Smaller weights stay in the cache, where their layout hardly matters.
constexpr std::size_t kSmallestPacked = std::size_t{64} << 10;

// Whether packing a matrix costs less than it saves on a single call. It costs more once the two
// copies leave the cache.
bool packs_on_each_call(std::int64_t rows, std::size_t bytes) {
  constexpr std::size_t kCached = std::size_t{4} << 20;
  return rows >= (bytes <= kCached ? 128 : 256) && bytes <= 4 * kCached;
}

// `problem` is in canonical form.
std::optional<CachedPrimitive> find_kernel(
    const ir::Contraction& problem, std::optional<Memory::format_tag> packing = std::nullopt) {
  // For a batch of transposed matrices times a column, oneDNN reads a post-op's operand from the
  // wrong places.
  const bool is_batch = ir::element_count(problem.shape) > problem.rows();
  if (problem.columns() == 1 && is_batch && problem.a.strides.back() != 1 &&
      !problem.operands.empty())
    return std::nullopt;
  if (!attributes_for(problem.dtype, problem.post_ops, problem.operands)) return std::nullopt;
  return CachedPrimitive::find([problem, packing] {
    Memory::desc b = describe(problem.b, problem.dtype);
    if (packing) b = {b.get_dims(), b.get_data_type(), *packing};
    return dnnl::matmul::primitive_desc(
        engine(), describe(problem.a, problem.dtype), b,
        describe(ir::Layout::row_major(problem.shape), problem.dtype),
        *attributes_for(problem.dtype, problem.post_ops, problem.operands), /*allow_empty=*/true);
  });
}

// With one row, oneDNN sums along transposed weights in the lanes of a vector, and along deep ones
// in blocks. It does neither once they are packed.
bool packing_changes_bits(const ir::Contraction& problem) {
  constexpr std::int64_t kBlockDepth = 1024;
  return problem.rows() == 1 && (problem.b.strides.back() != 1 || problem.depth() > kBlockDepth);
}

bool is_best(const CachedPrimitive& found) { return found.implementation.starts_with("brg"); }

void add_packed_kernel(Setup& setup) {
  using Tag = Memory::format_tag;
  const ir::Contraction& problem = setup.problem;
  const ir::Layout& b = problem.b;
  const bool is_one_matrix = ir::element_count(b.shape) == problem.depth() * problem.columns();
  const std::size_t bytes = ir::byte_count(b.shape, problem.dtype);
  if (!is_one_matrix || bytes < kSmallestPacked) return;
  if (packing_changes_bits(problem)) setup.packing = Packing::OnlyConstants;
  // Left to itself, oneDNN packs 64 columns together, as suits AVX-512. With AVX2, 32 are a sixth
  // faster.
  constexpr std::int64_t kColumns = 32;
  if (!has_isa(dnnl::cpu_isa::avx512_core) && problem.columns() >= kColumns &&
      b.shape.size() <= 3) {
    setup.packed = find_kernel(problem, b.shape.size() == 2 ? Tag::BA16a32b : Tag::aCB16b32c);
    if (setup.packed && is_best(*setup.packed)) {
      if (packs_on_each_call(ir::element_count(problem.shape) / problem.columns(), bytes))
        setup.packing = Packing::OnEachCall;
      return;
    }
  }
  setup.packed = find_kernel(problem, Tag::any);
  if (setup.packed && setup.packed->weights.get_inner_nblks() == 0) setup.packed.reset();
}

}  // namespace

// Which kernel oneDNN picks depends on the number of axes, even on axes of size 1. Its best is
// "brg". With two axes a column operand falls to the reference kernel, with three a bias falls to
// one with slow post-ops, and with four the weights are not packed.
std::optional<Setup> choose_matmul(const ir::Contraction& problem) {
  std::optional<Setup> best;
  for (std::size_t rank = 2; rank <= 4; ++rank) {
    const std::optional<ir::Contraction> form = canonical_form(problem, rank);
    if (!form) break;
    rank = form->shape.size();
    const std::optional<CachedPrimitive> found = find_kernel(*form);
    if (!found) continue;
    if (is_best(*found) || !best) best = {*form, found};
    if (is_best(*found)) break;
  }
  if (best) add_packed_kernel(*best);
  return best;
}

}  // namespace lazuli::onednn
