// The public collectives, made of the three that the IR has.
#include "frontend/checks.hpp"
#include "frontend/ops/compose.hpp"
#include "ir/numeric.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/mpi.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

std::vector<NDArray> detail::all_reduce(std::span<const NDArray> arrays, mpi::Reduction reduction,
                                        SourceLocation where) {
  const Operation operation("all_reduce", where);
  if (reduction == mpi::Reduction::Sum) return sum_over_ranks(arrays);
  std::vector<NDArray> results;
  if (reduction == mpi::Reduction::Mean) {
    std::vector<NDArray> wide;
    for (const NDArray& x : arrays) wide.push_back(as_wide_float(x));
    for (const NDArray& total : sum_over_ranks(wide))
      results.push_back((total / mpi::size()).astype(float_type(arrays[results.size()].dtype())));
    return results;
  }
  for (const NDArray& x : arrays) {  // MPI does not say what its maximum makes of NaN.
    const NDArray all = gather_from_ranks(x);
    results.push_back(reduction == mpi::Reduction::Max ? max(all, 0) : min(all, 0));
  }
  return results;
}

std::vector<NDArray> detail::all_gather(std::span<const NDArray> arrays, SourceLocation where) {
  const Operation operation("all_gather", where);
  std::vector<NDArray> results;
  for (const NDArray& x : arrays) results.push_back(gather_from_ranks(x));
  return results;
}

std::vector<NDArray> detail::broadcast(std::span<const NDArray> arrays, int root,
                                       SourceLocation where) {
  const Operation operation("broadcast", where);
  std::vector<NDArray> results;
  for (const NDArray& x : arrays) results.push_back(broadcast_from_rank(x, root));
  return results;
}

}  // namespace lazuli
