// The two small kernels with which a device takes a branch, or ends a loop, by itself. See
// runtime/device_run.hpp.
#pragma once

#include <mutex>

#include "backends/opencl/program.hpp"
#include "runtime/device_run.hpp"

namespace lazuli::ocl {

class Gates final : public runtime::Gates {
 public:
  explicit Gates(const Context& context);

  void set(const runtime::Buffer& pair, std::optional<std::size_t> outer,
           const runtime::Buffer& condition, std::int32_t mark) const override;
  void copy(const runtime::Buffer& gate, const runtime::Buffer& to, const runtime::Buffer& from,
            std::size_t bytes) const override;

 private:
  Gates(const Context& context, const Program& program);

  const Context& context_;
  Function set_;
  Function copy_;
  mutable std::mutex mutex_;
};

}  // namespace lazuli::ocl
