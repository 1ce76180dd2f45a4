// Work across the processes that `mpiexec` starts; without it there is one. Link `lazuli::mpi`.
//
// Every rank must call the same collectives in the same order, on arrays of the same shape and
// type. The arrays of a map are paired by key, and every rank must have the same keys. If they do
// not, or if one rank ends early, the call throws on all that are left. If a rank's step fails
// before a collective, that collective throws on the others (docs/training.md has the details). A
// collective runs at once; inside `compile` it runs in each call, even if nothing uses its result.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/detail/pairing.hpp"
#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::mpi {

/// This process's number, from 0. The first call of any function here starts MPI, which lazuli
/// then ends at exit; make that call on the main thread. A program that starts MPI itself ends it
/// too.
int rank();
/// The number of processes.
int size();

/// How `all_reduce` combines the ranks' elements.
enum class Reduction : std::uint8_t {
  Sum,   ///< In the array's type: integers wrap.
  Mean,  ///< Integers give float32.
  Max,   ///< NaN if any is.
  Min,   ///< NaN if any is.
};

}  // namespace lazuli::mpi

namespace lazuli::detail {
// The results are in the order of the value.
std::vector<NDArray> all_reduce(const Pairing& value, mpi::Reduction reduction,
                                SourceLocation where);
std::vector<NDArray> all_gather(const Pairing& value, SourceLocation where);
std::vector<NDArray> broadcast(const Pairing& value, int root, SourceLocation where);
}  // namespace lazuli::detail

namespace lazuli::mpi {

/// Combines an array, or each in a container, over all ranks. Small arrays that are summed one
/// after the other travel in one message: those of a container, or any inside `compile`.
template <detail::MayHoldArrays Value>
Value all_reduce(const Value& value, Reduction reduction = Reduction::Sum,
                 SourceLocation where = {}) {
  return detail::with_arrays(value, detail::all_reduce(detail::Pairing(value), reduction, where));
}

/// Stacks the ranks' arrays along a new first axis, in the order of the ranks.
template <detail::MayHoldArrays Value>
Value all_gather(const Value& value, SourceLocation where = {}) {
  return detail::with_arrays(value, detail::all_gather(detail::Pairing(value), where));
}

/// The arrays of rank `root`. Those of the other ranks give only their shapes and types.
template <detail::MayHoldArrays Value>
Value broadcast(const Value& value, int root = 0, SourceLocation where = {}) {
  return detail::with_arrays(value, detail::broadcast(detail::Pairing(value), root, where));
}

}  // namespace lazuli::mpi
#pragma GCC visibility pop
