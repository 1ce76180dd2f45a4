// A product whose factors compute `(integer - zero point) * scale`, as the quantised kernel sees
// it. It runs none of their programs, and reads the three parts itself.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "backends/cpu/product_form.hpp"
#include "backends/cpu/quantized_block.hpp"

namespace lazuli::cpu {

// One part of a factor: an element for each line and each place along the depth. The lines of all
// of the factor's matrices are counted through.
struct Field {
  DType dtype = DType::Unknown;  // Unknown if the factor has no such part.
  int buffer = ir::kNoBuffer;    // Without one, every element is `constant`.
  ir::Bits constant = 0;
  ir::Layout lines = {};  // It has the offset.
  ir::Layout depth = {};
  bool has_halves = false;  // The positions count halves of bytes, the low one first.

  [[nodiscard]] bool exists() const { return dtype != DType::Unknown; }
  [[nodiscard]] bool varies_by_line() const;
  [[nodiscard]] bool varies_by_depth() const;
  [[nodiscard]] const std::byte* data(Buffers buffers) const {
    return buffer != ir::kNoBuffer ? buffers[buffer].data
                                   : reinterpret_cast<const std::byte*>(&constant);
  }
  // The first element of a zero point.
  [[nodiscard]] std::int32_t first_integer(Buffers buffers) const;
};

struct QuantizedFactor {
  Field values;
  Field zero = {};
  Field scale = {};
};

class QuantizedForm {
 public:
  // Null if the kernel cannot run it.
  static std::unique_ptr<const QuantizedForm> of(const ir::FusedProduct& product, int vector_bytes,
                                                 bool sums_bytes);

  [[nodiscard]] const ProductForm& shape() const { return *shape_; }
  [[nodiscard]] std::int64_t groups() const { return block.has_groups ? shape_->depth() / run : 1; }

  QuantizedFactor a;  // If it is real, it has only the type of its values.
  std::vector<QuantizedFactor> b;
  QuantizedBlock block;  // The tallest.
  std::int64_t run = 0;  // The length of each group, or of each run of a window.
  std::int64_t strip = 0;

 private:
  bool read_factors(const ir::FusedProduct& product);
  [[nodiscard]] bool choose_types(DType result);
  [[nodiscard]] bool choose_run(DType result);
  void choose_size(int vector_bytes, bool sums_bytes);

  // The same product on plain operands, of which the left one is the values of `a`.
  ir::FusedProduct plain_;
  std::optional<ProductForm> shape_;
};

}  // namespace lazuli::cpu
