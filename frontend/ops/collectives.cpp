// The ops that work across ranks. lazuli::mpi gives them their public names.
#include "frontend/lazy/collectives.hpp"

#include <algorithm>

#include "frontend/api/bridge.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/settings.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::detail {

using namespace frontend;

namespace {

NDArray collective(ir::Op op, const NDArray& x, const Shape& shape,
                   const ir::Attributes& attributes) {
  return Internals::wrap(issued(record(op, x.dtype(), shape, {Internals::node(x)}, attributes)));
}

DType summed_type(DType dtype) {
  return ir::is_inexact(dtype) ? ir::widen_half(dtype) : DType::UInt64;
}

}  // namespace

// The collective is an empty sum, so that it can share a message with others.
std::vector<NDArray> with_keys_compared(std::vector<NDArray> arrays, std::int64_t digest) {
  const runtime::Attempt attempt;
  const auto compare = [&](const NDArray& nothing) {
    return collective(ir::Op::AllReduce, nothing, {0},
                      ir::Attributes::of_parts({ir::kKeysPart, digest}));
  };
  const auto unknown = std::ranges::find_if(
      arrays, [](const NDArray& x) { return Internals::node(x)->is_symbolic(); });
  if (unknown != arrays.end() && Tracing::current() == kNoTrace) {
    // A Graph of placeholders has only the collectives that its outputs depend on.
    const NDArray flat = reshape(*unknown, {unknown->size()});
    const NDArray compared = compare(flat(Slice{0, 0}).astype(summed_type(flat.dtype())));
    *unknown = reshape(concatenate({flat, compared.astype(flat.dtype())}), unknown->shape());
    return arrays;
  }
  const NDArray zero = arrays.empty()
                           ? literal(0, DType::Float32, default_device())
                           : literal(0, summed_type(arrays[0].dtype()), arrays[0].device());
  compare(broadcast_to(zero, {0}));
  return arrays;
}

std::vector<NDArray> sum_over_ranks(std::span<const NDArray> arrays) {
  const runtime::Attempt attempt;
  std::vector<NodePtr> sums, ready;
  for (const NodePtr& x : nodes_of(arrays)) {
    const DType wide = summed_type(x->dtype);
    sums.push_back(record(ir::Op::AllReduce, wide, x->shape, {record_cast(x, wide)}));
    if (!sums.back()->is_symbolic()) ready.push_back(sums.back());
  }
  evaluate(ready);
  std::vector<NDArray> results;
  for (const NDArray& x : arrays)
    results.push_back(Internals::wrap(record_cast(sums[results.size()], x.dtype())));
  return results;
}

NDArray gather_from_ranks(const NDArray& x) {
  const runtime::Attempt attempt;
  return collective(ir::Op::AllGather, x, ir::joined({{runtime::communicator().size()}, x.shape()}),
                    {});
}

NDArray broadcast_from_rank(const NDArray& x, int root) {
  const runtime::Attempt attempt;
  const int size = runtime::communicator().size();
  if (root < 0 || root >= size) fail("there is no rank ", root, "; the ranks are 0 to ", size - 1);
  return collective(ir::Op::BroadcastFrom, x, x.shape(), ir::Attributes::of_root(root));
}

}  // namespace lazuli::detail
