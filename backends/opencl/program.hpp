// Turns OpenCL C into kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/opencl/context.hpp"
#include "lazuli/dtype.hpp"

namespace lazuli::ocl {

// One kernel function. Its arguments are state, so one thread at a time may set them and launch it.
class Function {
 public:
  struct Parameter {
    enum class Kind : std::uint8_t { Value, Local, ConstantBuffer, Buffer };
    Kind kind = Kind::Value;
    std::string declaration;       // Such as "float* x".
    DType dtype = DType::Unknown;  // If it is a built-in number, or points to them.
  };

  explicit Function(std::shared_ptr<_cl_kernel> handle) : handle_(std::move(handle)) {}

  [[nodiscard]] _cl_kernel* handle() const { return handle_.get(); }
  // For local memory, `value` is null.
  void set_argument(std::size_t position, std::size_t bytes, const void* value) const;
  void set_argument(std::size_t position, _cl_mem* memory) const;

  // The most work-items in a group, which the kernel's use of registers may lower.
  [[nodiscard]] std::size_t max_group(const Context& context) const;
  // Only in a user's program.
  [[nodiscard]] std::vector<Parameter> parameters() const;

 private:
  std::shared_ptr<_cl_kernel> handle_;
};

// A build that fails throws, with the compiler's log and the numbered source.
class Program {
 public:
  // Generated code, which rounds exactly where the device can. It is kept in the disk cache.
  static Program build_generated(const Context& context, const std::string& source);
  static std::optional<Program> find_generated(const Context& context, const std::string& source);
  static Program build_for_user(const Context& context, const std::string& source,
                                const std::string& options);

  [[nodiscard]] Function function(const std::string& name) const;

 private:
  explicit Program(std::shared_ptr<_cl_program> handle) : handle_(std::move(handle)) {}
  static Program build(const Context& context, const std::string& source,
                       const std::string& options);

  std::shared_ptr<_cl_program> handle_;
};

}  // namespace lazuli::ocl
