// The running value of a reduction or a scan. A float sum is Kahan's, since many devices have no
// float64, or a slow one.
#pragma once

#include <string>

#include "backends/opencl/vectors.hpp"

namespace lazuli::ocl {

struct Accumulator {
  const Vectors& vectors;
  ir::Op op;
  DType dtype;
  int number = 0;  // Tells its variables from those of the others.

  [[nodiscard]] std::string name() const { return cat("running", number); }
  [[nodiscard]] std::string identity() const {
    return vectors.constant(ir::identity(op, dtype), dtype);
  }
  [[nodiscard]] std::string combined(std::string a, std::string b) const {
    return vectors.apply(ir::combiner(op), dtype, std::array{std::move(a), std::move(b)});
  }
  [[nodiscard]] bool is_real_sum() const {
    return ir::combiner(op) == ir::Op::Add && is_floating(dtype);
  }

  void declare(Lines& code) const {
    code.line(vectors.type(dtype), ' ', name(), " = ", identity(),
              is_real_sum() ? cat(", excess", number, " = 0") : "", ';');
  }

  void add(Lines& code, const std::string& value) const {
    const std::string term = cat("term", number), sum = cat("sum", number),
                      excess = cat("excess", number);
    if (!is_real_sum()) {
      code.line("const ", vectors.type(dtype), ' ', term, " = ", value, ';');
      code.line(name(), " = ", combined(name(), term), ';');
      return;
    }
    code.line("const ", vectors.type(dtype), ' ', term, " = ", value, " - ", excess, ", ", sum,
              " = ", name(), " + ", term, ';');
    code.line(excess, " = (", sum, " - ", name(), ") - ", term, ';');
    code.line(excess, " = isfinite(", excess, ") ? ", excess, " : ", vectors.splat(dtype, "0"),
              ';');
    code.line(name(), " = ", sum, ';');
  }
};

}  // namespace lazuli::ocl
