// The public collectives, made of the three that the IR has.
#include "frontend/api/bridge.hpp"
#include "frontend/lazy/checks.hpp"
#include "frontend/ops/compose.hpp"
#include "ir/hash.hpp"
#include "ir/numeric.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/mpi.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

namespace {

using Arrays = std::vector<NDArray>;

// In the order that the ranks share, once they have compared their keys.
Arrays paired_arrays(const detail::Pairing& value) {
  const std::string& keys = value.keys();
  if (keys.empty()) return value.arrays();
  const std::uint64_t digest =
      ir::hash_words(std::vector<std::int64_t>(keys.begin(), keys.end()), 0);
  return detail::with_keys_compared(value.arrays(), static_cast<std::int64_t>(digest >> 1));
}

Arrays reduce_over_ranks(const Arrays& arrays, mpi::Reduction reduction) {
  if (reduction == mpi::Reduction::Sum) return detail::sum_over_ranks(arrays);
  Arrays results;
  if (reduction == mpi::Reduction::Mean) {
    Arrays wide;
    for (const NDArray& x : arrays) wide.push_back(as_wide_float(x));
    for (const NDArray& total : detail::sum_over_ranks(wide))
      results.push_back((total / mpi::size()).astype(float_type(arrays[results.size()].dtype())));
    return results;
  }
  for (const NDArray& x : arrays) {  // MPI does not say what its maximum makes of NaN.
    const NDArray all = detail::gather_from_ranks(x);
    results.push_back(reduction == mpi::Reduction::Max ? max(all, 0) : min(all, 0));
  }
  return results;
}

}  // namespace

void detail::throw_indistinct_keys() {
  Site{"mpi"}.fail(
      "two keys of an unordered map have one hash, and lazuli cannot look into their type, so it "
      "cannot pair the arrays with those of other ranks; specialise lazuli::Members for the key");
}

Arrays detail::all_reduce(const Pairing& value, mpi::Reduction reduction, SourceLocation where) {
  const Operation operation("all_reduce", where);
  return value.unsorted(reduce_over_ranks(paired_arrays(value), reduction));
}

Arrays detail::all_gather(const Pairing& value, SourceLocation where) {
  const Operation operation("all_gather", where);
  Arrays results;
  for (const NDArray& x : paired_arrays(value)) results.push_back(gather_from_ranks(x));
  return value.unsorted(results);
}

Arrays detail::broadcast(const Pairing& value, int root, SourceLocation where) {
  const Operation operation("broadcast", where);
  Arrays results;
  for (const NDArray& x : paired_arrays(value)) results.push_back(broadcast_from_rank(x, root));
  return value.unsorted(results);
}

}  // namespace lazuli
