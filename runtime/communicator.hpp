// The processes of a job. The core library knows one that is alone, and lazuli::mpi installs
// another.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "ir/exchange.hpp"

namespace lazuli::runtime {

class Communicator {
 public:
  virtual ~Communicator() = default;

  [[nodiscard]] virtual int rank() { return 0; }
  [[nodiscard]] virtual int size() { return 1; }

  // Waits for the other ranks. Both pointers are into the host's memory, and they do not overlap.
  void run(const ir::Exchange& exchange, const std::byte* operand, std::byte* result);

 private:
  // Throws on every rank, unless they have all come for the same exchange. A rank with fewer
  // `failures` than another is at a step which that one has given up: it throws, and the other
  // waits.
  virtual void agree(const Site& /*site*/, const ir::Exchange& /*exchange*/,
                     std::int64_t /*failures*/) {}
  virtual void transfer(const Site& /*site*/, const ir::Exchange& exchange,
                        const std::byte* operand, std::byte* result) {
    std::copy_n(operand, exchange.count * itemsize(exchange.dtype), result);
  }
};

Communicator& communicator();
// It must live for as long as the process does.
void install_communicator(Communicator& other);

}  // namespace lazuli::runtime
