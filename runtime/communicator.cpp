#include "runtime/communicator.hpp"

#include <atomic>
#include <mutex>

#include "runtime/attempt.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

std::atomic<Communicator*> installed = nullptr;

}  // namespace

void Communicator::run(const ir::Exchange& exchange, const std::byte* operand, std::byte* result) {
  const Attempt attempt;
  static Immortal<std::mutex> one_at_a_time;
  const std::scoped_lock lock(one_at_a_time.value);
  const Site site{info(exchange.op).name, exchange.where};
  agree(site, exchange, Attempt::failures());
  if (exchange.op == ir::Op::AllGather && exchange.ranks != size())
    site.fail("the graph was recorded for ", exchange.ranks, " ranks, and this job has ", size());
  if (exchange.root >= size()) site.fail("there is no rank ", exchange.root, " among ", size());
  if (exchange.count > 0) transfer(site, exchange, operand, result);
  Attempt::count_exchange();
}

Communicator& communicator() {
  static Immortal<Communicator> alone;
  Communicator* other = installed.load();
  return other != nullptr ? *other : alone.value;
}

void install_communicator(Communicator& other) { installed = &other; }

}  // namespace lazuli::runtime
