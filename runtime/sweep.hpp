// A way to run several steps of a loop at once, so that they share what the cache holds.
#pragma once

#include <span>
#include <string>

#include "runtime/band.hpp"

namespace lazuli::runtime {

class Sweep {
 public:
  virtual ~Sweep() = default;

  [[nodiscard]] virtual std::int64_t most_steps() const = 0;
  // It keeps the body's temporaries there.
  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;
  // `launches` has the buffers of each launch of the body, for one step after the other.
  virtual void run(std::span<Buffers> launches, const Block& scratch) const = 0;
  [[nodiscard]] virtual std::string implementation() const = 0;
};

}  // namespace lazuli::runtime
