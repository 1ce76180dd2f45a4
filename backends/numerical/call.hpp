// Runs library calls on the host's memory, for every device.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "ir/library.hpp"
#include "ir/work.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::numerical {

inline constexpr ir::Method kFftMethod{"host", "FFT"};
inline constexpr ir::Method kLapackMethod{"lapack", "solve or factorisation"};
inline const ir::Method& method_of(const ir::LibraryCall& call) {
  return is_fourier(call.op) ? kFftMethod : kLapackMethod;
}

// Any number of threads may run one at a time.
class Call {
 public:
  virtual ~Call() = default;

  // The operands, which it does not write, and then the results. `scratch` starts on a cache line.
  virtual void run(std::span<std::byte* const> buffers, std::byte* scratch) const = 0;
  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;
  [[nodiscard]] virtual std::string implementation() const = 0;
};

// An fft or an ifft may overwrite its operand.
std::unique_ptr<Call> make_fft(const ir::LibraryCall& call, int threads, int vector_bytes);
std::unique_ptr<Call> make_matrix_call(const ir::LibraryCall& call, int threads);

// Whether it opens parallel regions of its own, so that no standing team may wait beside it.
bool shares_one_matrix(const ir::LibraryCall& call, int threads);

std::unique_ptr<runtime::Kernel> make_kernel(const ir::LibraryCall& call, int threads);
// For an accelerator. It waits for the device, and copies its buffers to the host and back.
std::unique_ptr<runtime::Kernel> make_kernel_through_host(const ir::LibraryCall& call);

}  // namespace lazuli::numerical
