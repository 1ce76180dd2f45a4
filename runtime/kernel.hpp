// What a backend makes of one step of a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "lazuli/source_location.hpp"

namespace lazuli::runtime {

class Storage;

struct Buffer {
  std::byte* data = nullptr;
  Storage* storage = nullptr;  // Only for an input of the plan, which may be a weight.
};

// Any number of threads may run one at a time.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // `buffers` are those of the step. `scratch` has `scratch_bytes()` for this call alone.
  virtual void run(std::span<const Buffer> buffers, std::byte* scratch) const = 0;
  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;

  // Such as "llvm".
  [[nodiscard]] virtual std::string backend() const = 0;
  // How it runs, in a few words.
  [[nodiscard]] virtual std::string implementation() const = 0;
};

[[noreturn]] void throw_bad_index(std::int64_t index, std::int64_t extent, SourceLocation where);

}  // namespace lazuli::runtime
