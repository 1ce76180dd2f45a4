#include "frontend/collectives.hpp"

#include <algorithm>

#include "frontend/capture.hpp"
#include "frontend/evaluate.hpp"
#include "frontend/record.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::frontend {
NodePtr issued(NodePtr node) {
  if (is_collective(node->op) && !node->is_symbolic()) evaluate({&node, 1});
  return node;
}

std::vector<NodePtr> collectives_below(std::span<const NodePtr> nodes) {
  std::vector<NodePtr> found;
  const Capture capture(nodes);
  for (const Capture::Entry& entry : capture.entries()) {
    if (!entry.is_buffer && is_collective(entry.node->op)) found.push_back(*entry.owner);
  }
  std::ranges::stable_sort(found, {}, &Node::serial);
  return found;
}

}  // namespace lazuli::frontend

namespace lazuli::detail {

using namespace frontend;

namespace {

NDArray collective(ir::Op op, const NDArray& x, const Shape& shape, const ir::Dims& attributes) {
  return Access::wrap(issued(record(op, x.dtype(), shape, {Access::node(x)}, attributes)));
}

}  // namespace

std::vector<NDArray> sum_over_ranks(std::span<const NDArray> arrays) {
  std::vector<NodePtr> sums, ready;
  for (const NodePtr& x : nodes_of(arrays)) {
    const DType wide = is_floating(x->dtype) ? ir::widen_half(x->dtype) : DType::UInt64;
    sums.push_back(record(ir::Op::AllReduce, wide, x->shape, {record_cast(x, wide)}));
    if (!sums.back()->is_symbolic()) ready.push_back(sums.back());
  }
  evaluate(ready);
  std::vector<NDArray> results;
  for (const NDArray& x : arrays)
    results.push_back(Access::wrap(record_cast(sums[results.size()], x.dtype())));
  return results;
}

NDArray gather_from_ranks(const NDArray& x) {
  return collective(ir::Op::AllGather, x, ir::joined({{runtime::communicator().size()}, x.shape()}),
                    {});
}

NDArray broadcast_from_rank(const NDArray& x, int root) {
  const int size = runtime::communicator().size();
  if (root < 0 || root >= size) fail("there is no rank ", root, "; the ranks are 0 to ", size - 1);
  return collective(ir::Op::BroadcastFrom, x, x.shape(), {root});
}

}  // namespace lazuli::detail
