// Expressions on vectors of one width, which may be 1.
//
// Registers have six types. Half-precision values are floats, rounded after every op; a
// device that computes in float16 gets the same bits from its own instructions. Narrow
// integers are ints or uints, wrapped after every op, and a bool is an int that is 0 or 1. Operands
// are names, since an expression may repeat them.
#pragma once

#include <array>
#include <span>
#include <string>

#include "backends/opencl/source.hpp"
#include "ir/op.hpp"

namespace lazuli::ocl {

// The type of the register that holds a value of this type.
DType register_type(DType dtype);
// The name of one element in memory.
std::string memory_type(DType dtype);

class Vectors {
 public:
  // `has_half` is the trait of the device.
  Vectors(Helpers& helpers, int width, bool has_half)
      : helpers_(&helpers), width_(width), has_half_(has_half) {}

  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] Vectors scalars() const { return {*helpers_, 1, has_half_}; }
  // Of a register, such as "float8".
  [[nodiscard]] std::string type(DType dtype) const;

  [[nodiscard]] std::string splat(DType dtype, const std::string& scalar) const;
  [[nodiscard]] std::string constant(ir::Bits bits, DType dtype) const;
  [[nodiscard]] std::string lane(const std::string& vector, int number) const;
  // 0, 1, 2 and so on.
  [[nodiscard]] std::string lane_numbers(DType dtype) const;
  // `value` in the first `live` lanes, and `otherwise` in the rest.
  [[nodiscard]] std::string masked(DType dtype, const std::string& value, const std::string& live,
                                   const std::string& otherwise) const;

  [[nodiscard]] std::string cast(const std::string& value, DType from, DType to) const;
  // Any elementwise op of a loop program but a cast. `dtype` is that of the last operand.
  [[nodiscard]] std::string apply(ir::Op op, DType dtype,
                                  std::span<const std::string> operands) const;
  // One element: all lanes, combined by `op`.
  [[nodiscard]] std::string fold(ir::Op op, DType dtype, const std::string& value) const;
  // The same for one element from each work-item of a subgroup.
  static bool folds_in_subgroups(ir::Op op) { return op != ir::Op::Mul; }
  [[nodiscard]] std::string fold_subgroup(ir::Op op, DType dtype, const std::string& value) const;

  // How the consecutive elements at an address may be touched. Where only `live` of them exist, a
  // load repeats the last in the other lanes, so that those compute nothing new, such as a bad
  // index.
  struct Run {
    std::string live;  // Empty if all exist.
    bool is_aligned = false;
  };
  // Loads and stores give and take registers. `positions` is a vector of `index` type.
  [[nodiscard]] std::string load(DType dtype, const std::string& address, const Run& run) const;
  [[nodiscard]] std::string gather(DType dtype, const std::string& base,
                                   const std::string& positions, DType index) const;
  [[nodiscard]] std::string store(DType dtype, const std::string& address, const std::string& value,
                                  const Run& run) const;
  [[nodiscard]] std::string scatter(DType dtype, const std::string& base,
                                    const std::string& positions, DType index,
                                    const std::string& value) const;
  // Between a register and the elements as they are in memory.
  [[nodiscard]] std::string from_memory(DType dtype, const std::string& stored) const;
  [[nodiscard]] std::string to_memory(DType dtype, const std::string& value) const;

  // Makes negative indices positive. One that is out of range becomes 0, and is written, with
  // `number`, to the runtime::DeviceRun::Fault that `fault` points to.
  [[nodiscard]] std::string checked_index(const std::string& index, const std::string& extent,
                                          const std::string& number) const;

 private:
  [[nodiscard]] std::string suffix() const { return width_ > 1 ? cat(width_) : ""; }
  [[nodiscard]] std::string convert(DType to, const std::string& value,
                                    std::string_view mode = "") const;
  [[nodiscard]] std::string reinterpret(DType to, const std::string& value) const;
  // Rounds or wraps the result of an op to its type.
  [[nodiscard]] std::string narrow(DType dtype, const std::string& value) const;
  [[nodiscard]] std::string real_op(ir::Op op, DType dtype, const std::string& a,
                                    const std::string& b) const;
  [[nodiscard]] std::string integer_op(ir::Op op, DType dtype, const std::string& a,
                                       const std::string& b) const;
  // Adds a helper function for `dtype`, and returns its name. In the definition, $name is that
  // name, $T the register type, $U the unsigned one of its size, $E an element in memory, $M a
  // vector of those, $N the ending of vector types, and $any the test of a comparison's result.
  [[nodiscard]] std::string define(std::string_view name, DType dtype,
                                   std::string_view definition) const;

  Helpers* helpers_;
  int width_;
  bool has_half_;
};

}  // namespace lazuli::ocl
