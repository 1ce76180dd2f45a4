// A kernel's OpenCL C, and what launching it takes.
//
// Sizes, strides, offsets and the user's numbers are not part of the source. They reach a kernel in
// one struct, so that another size or learning rate compiles nothing.
#pragma once

#include <string>
#include <vector>

#include "backends/opencl/source.hpp"
#include "ir/loop_program.hpp"

namespace lazuli::ocl {

// One buffer of the step.
struct Operand {
  DType dtype = DType::Unknown;
  bool is_number = false;  // It is passed by value.
  bool is_written = false;
};

// One field of the struct.
struct Number {
  enum class Kind : std::uint8_t {
    Fixed,      // `value`.
    Workspace,  // The same, as a position in the scratch memory.
    Start,      // `value`, plus the position of `buffer` in its block.
    Element,    // The bits of `buffer`, which is a number.
    Round,      // Which of its rounds the launch is in.
    // These three come from runtime/device_run.hpp.
    Gate,
    Fault,
    Lookups,
  };

  Kind kind = Kind::Fixed;
  std::int64_t value = 0;
  int buffer = ir::kNoBuffer;
};

struct Launch {
  std::string function;
  std::size_t group = 1;  // Work-items.
  std::size_t groups = 1;
  int rounds = 1;  // How often it runs.
  bool is_group_in_source = true;
};

// Every function takes the operands that are not numbers; then the scratch memory, if there is
// any; and then the struct, unless it is too large for that, and starts the scratch memory.
struct KernelCode {
  Helpers helpers;
  std::string functions;
  std::vector<Launch> launches;
  std::vector<Operand> operands;
  std::vector<Number> numbers;
  bool spills_numbers = false;
  std::size_t scratch_bytes = 0;
  std::vector<ir::Access> lookups;
  std::string implementation;

  [[nodiscard]] std::string source() const { return helpers.text() + functions; }
};

}  // namespace lazuli::ocl
