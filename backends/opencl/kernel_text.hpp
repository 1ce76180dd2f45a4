// The source of one kernel while it is written: its lines, its arguments and its functions.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/opencl/kernel_code.hpp"
#include "backends/opencl/traits.hpp"
#include "backends/opencl/vectors.hpp"

namespace lazuli::ocl {

// One variable of a number that counts through several.
struct Digit {
  std::string variable;
  std::int64_t count = 1;
  std::int64_t scale = 1;   // The variable moves on by this much.
  bool is_literal = false;  // The count is part of the source, so dividing by it is cheap.
};

std::int64_t count_of(std::span<const Digit> digits);

class KernelText : public Lines {
 public:
  // A gated kernel does nothing while the gate of its run is closed (runtime/device_run.hpp).
  KernelText(std::vector<Operand> operands, const Traits& traits, bool is_gated);
  KernelText(const KernelText&) = delete;
  KernelText& operator=(const KernelText&) = delete;

  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] const Operand& operand(int buffer) const { return code_.operands[buffer]; }
  Vectors vectors(int width) { return {code_.helpers, width, traits_.has_half}; }

  // Makes the type of an index wide enough for this position. It must come before any line.
  void cover(std::int64_t position);
  [[nodiscard]] DType index() const { return index_; }
  [[nodiscard]] std::string index_type() const { return memory_type(index_); }

  // Each returns the name of a constant that every function has.
  std::string number(const std::string& name, std::int64_t value);
  std::string pointer(const std::string& name, int buffer, std::int64_t offset);
  std::string scalar(int buffer);
  std::string round() { return declare("turn", {Number::Kind::Round}, "const int turn = $"); }
  // Bytes of scratch memory for the kernel's own use, aligned for any vector.
  std::string workspace(const std::string& name, std::size_t bytes);
  // The number by which a bad index of this access is reported to `fault`.
  std::string lookup_number(const ir::Access& access);

  // Declares the variables, the fastest first, from a number below `count_of(digits)`.
  void unravel(const std::string& flat, std::span<const Digit> digits,
               const std::string& prefix = "");
  void barrier() { line("barrier(CLK_LOCAL_MEM_FENCE);"); }

  // Makes the lines so far a function.
  void end_function(std::string_view kind, int group, std::int64_t groups, int rounds = 1);
  // The last function does not care how large its groups are, so one build serves all sizes.
  void allow_any_group() { code_.launches.back().is_group_in_source = false; }
  KernelCode finish(std::string implementation);

 private:
  std::string declare(const std::string& name, const Number& number, std::string_view declaration);
  std::string head();

  const Traits& traits_;
  KernelCode code_;
  DType index_ = DType::Int32;
  std::vector<std::string> declared_;
  Lines constants_;
  bool uses_scratch_ = false;
  std::size_t workspace_bytes_ = 0;
  std::vector<std::string> bodies_;
};

}  // namespace lazuli::ocl
