#include "backends/cpu/quantized_form.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cpu/windows.hpp"
#include "ir/loop_axes.hpp"

namespace lazuli::cpu {
namespace {

using ir::Instr;
using ir::Op;

// So many products of two differences of bytes fit int32.
constexpr std::int64_t kDeepestRealSum = 32768;
// With less, the scales are most of the work, or a strip is mostly empty.
constexpr std::int64_t kShortestGroup = 8;
constexpr std::int64_t kFewestGroupOutputs = 8;

bool moves(const ir::Layout& layout) {
  return std::ranges::any_of(layout.strides, [](std::int64_t stride) { return stride != 0; });
}

// Whether it holds the difference of any two bytes.
bool holds_differences(DType dtype) {
  return itemsize(dtype) > 1 && (ir::is_signed(dtype) || dtype == DType::Float32);
}

// Takes a factor's program apart.
class FactorReader {
 public:
  FactorReader(const ir::Factor& factor, Range depth_axes)
      : program_(*factor.program),
        origins_(ir::axis_origins(program_, factor.layout.shape)),
        depth_axes_(depth_axes) {}

  std::optional<QuantizedFactor> read() {
    const Instr& top = program_.instrs[program_.stores[0].value];
    if (!is(top, Op::Mul) || top.dtype != DType::Float32) return centred(top);
    for (const int side : {0, 1}) {
      std::optional<QuantizedFactor> factor = centred(operand(top, side));
      const Instr& given = operand(top, 1 - side);
      const Instr& scale = is(given, Op::Cast) ? operand(given, 0) : given;
      if (!factor || ir::widen_half(scale.dtype) != DType::Float32) continue;
      factor->scale = field(scale);
      if (factor->scale.exists()) return factor;
    }
    return std::nullopt;
  }

  // The strides of the values along the factor's own axes, if each has one.
  [[nodiscard]] std::optional<ir::Layout> plain_layout(const Shape& shape) const {
    ir::Layout layout = ir::Layout::row_major(shape);
    layout.offset = values_.offset;
    for (std::size_t i = 0; i < origins_.size(); ++i)
      layout.strides[origins_[i]] = values_.strides[i];
    return ir::strides_in(program_, layout, shape) == values_.strides ? std::optional(layout)
                                                                      : std::nullopt;
  }

 private:
  static bool is(const Instr& instr, Op op) {
    return instr.kind == Instr::Kind::Apply && instr.op == op;
  }
  static bool is_constant(const Instr& instr, double value) {
    return instr.kind == Instr::Kind::Constant &&
           ir::decode<double>(instr.bits, instr.dtype) == value;
  }
  [[nodiscard]] const Instr& operand(const Instr& instr, int number) const {
    return program_.instrs[instr.args[number]];
  }
  [[nodiscard]] const Instr& unwidened(const Instr& given) const {
    const Instr* instr = &given;
    while (is(*instr, Op::Cast) && holds_differences(instr->dtype)) instr = &operand(*instr, 0);
    return *instr;
  }

  [[nodiscard]] Field field(const Instr& instr, const ir::Access* access = nullptr) const {
    if (instr.kind == Instr::Kind::Constant) return {instr.dtype, ir::kNoBuffer, instr.bits};
    if (instr.kind != Instr::Kind::Load) return {};
    if (access == nullptr) access = &program_.accesses[instr.access];
    Field result{instr.dtype, access->buffer};
    result.lines.offset = access->offset;
    for (std::size_t i = 0; i < origins_.size(); ++i) {
      const bool is_depth = origins_[i] >= depth_axes_.first && origins_[i] < depth_axes_.end();
      ir::Layout& layout = is_depth ? result.depth : result.lines;
      layout.shape.push_back(program_.axes[i].extent);
      layout.strides.push_back(access->strides[i]);
    }
    return result;
  }

  std::optional<QuantizedFactor> centred(const Instr& given) {
    const Instr& instr = unwidened(given);
    const bool has_zero = is(instr, Op::Sub) && holds_differences(instr.dtype);
    QuantizedFactor factor{values(has_zero ? unwidened(operand(instr, 0)) : instr)};
    if (!factor.values.exists()) return std::nullopt;
    if (!has_zero) return factor;
    Field& zero = factor.zero = field(unwidened(operand(instr, 1)));
    if (zero.exists() && zero.buffer == ir::kNoBuffer) {
      const ir::Bits narrow = ir::convert_bits(zero.constant, zero.dtype, factor.values.dtype);
      if (ir::convert_bits(narrow, factor.values.dtype, zero.dtype) == zero.constant)
        zero = {factor.values.dtype, ir::kNoBuffer, narrow};
    }
    return zero.dtype == factor.values.dtype ? std::optional(factor) : std::nullopt;
  }

  // Bytes, or `(byte >> 4 * i) & 15` where i counts along an axis of two.
  Field values(const Instr& instr) {
    if (!ir::is_byte(instr.dtype)) return {};
    if (instr.kind == Instr::Kind::Load) {
      values_ = program_.accesses[instr.access];
      return field(instr);
    }
    if (!is(instr, Op::And) || instr.dtype != DType::UInt8 || !is_constant(operand(instr, 1), 15) ||
        !is(operand(instr, 0), Op::Shr))
      return {};
    const Instr &byte = operand(operand(instr, 0), 0), &shift = operand(operand(instr, 0), 1);
    if (byte.kind != Instr::Kind::Load || !is(shift, Op::Mul) ||
        !is_constant(operand(shift, 1), 4) || !is(operand(shift, 0), Op::Cast))
      return {};
    const Instr& half = operand(operand(shift, 0), 0);
    if (half.kind != Instr::Kind::Position) return {};
    const ir::Access& place = program_.accesses[half.access];
    if (place.offset != 0 || program_.reach(place) != 2 ||
        std::ranges::count(place.strides, 1) != 1)
      return {};
    values_ = program_.accesses[byte.access];
    values_.offset *= 2;
    for (std::size_t i = 0; i < origins_.size(); ++i)
      values_.strides[i] = 2 * values_.strides[i] + place.strides[i];
    Field result = field(byte, &values_);
    result.has_halves = true;
    return result;
  }

  const ir::LoopProgram& program_;
  ir::Dims origins_;
  Range depth_axes_;
  ir::Access values_;
};

// For how long along the depth it stays the same.
std::int64_t steady_length(const Field& field, std::int64_t depth) {
  if (!field.varies_by_depth()) return depth;
  std::int64_t length = 1;
  for (std::size_t i = field.depth.shape.size(); field.depth.strides[--i] == 0;)
    length *= field.depth.shape[i];
  return length;
}

}  // namespace

bool Field::varies_by_line() const { return moves(lines); }
bool Field::varies_by_depth() const { return moves(depth); }

std::int32_t Field::first_integer(Buffers buffers) const {
  if (!exists()) return 0;
  const auto byte = static_cast<std::uint8_t>(data(buffers)[lines.offset]);
  return dtype == DType::Int8 ? static_cast<std::int8_t>(byte) : byte;
}

std::unique_ptr<const QuantizedForm> QuantizedForm::of(const ir::FusedProduct& product,
                                                       int vector_bytes, bool sums_bytes) {
  auto form = std::make_unique<QuantizedForm>();
  if (!form->read_factors(product) || !form->choose_types(product.dtype) ||
      !form->choose_run(product.dtype))
    return nullptr;
  form->choose_size(vector_bytes, sums_bytes);
  return form;
}

bool QuantizedForm::read_factors(const ir::FusedProduct& product) {
  const std::optional<ir::Convolution>& geometry = product.convolution;
  if (product.feeder || (geometry && (geometry->is_transposed || geometry->gives_weights)))
    return false;
  plain_ = {product.dtype, product.shape, {product.a.buffer, product.a.layout}, {}, {}, geometry};
  const std::int64_t rank = std::ssize(product.shape);
  a.values.dtype = product.dtype;
  if (product.a.program) {
    FactorReader reader(product.a, {rank - 1, 1});
    const std::optional<QuantizedFactor> factor = reader.read();
    const auto layout = factor ? reader.plain_layout(product.a.layout.shape) : std::nullopt;
    if (!factor || !layout || factor->values.has_halves) return false;
    a = *factor;
    plain_.a = {a.values.buffer, *layout};
  }
  for (const ir::Factor& given : product.b) {
    if (!given.program) return false;
    const auto factor =
        FactorReader(given, geometry ? Range{2, rank - 1} : Range{rank - 2, 1}).read();
    if (!factor) return false;
    b.push_back(*factor);
    plain_.b.push_back({ir::kNoBuffer, given.layout});
  }
  ProductForm& form = shape_.emplace(plain_);
  form.left.stored = a.values.dtype;
  if (a.zero.varies_by_line() || a.zero.varies_by_depth()) return false;
  if (!geometry) return form.left.is_contiguous(true);
  return product.a.program && plain_.a.layout.is_row_major() && !a.scale.varies_by_line() &&
         !a.scale.varies_by_depth() &&
         (form.matrices == 1 || form.columns() >= kFewestGroupOutputs);
}

bool QuantizedForm::choose_types(DType result) {
  if (result != DType::Float32 && result != DType::Int32) return false;
  const auto block_for = [&](const QuantizedFactor& factor) {
    const DType scale = factor.scale.exists() ? factor.scale.dtype : DType::Float32;
    const bool shares_zero = !factor.zero.varies_by_line() && !factor.zero.varies_by_depth();
    return QuantizedBlock{a.values.dtype, factor.values.has_halves,
                          result == DType::Int32 ? DType::Unknown : scale,
                          shares_zero ? DType::Unknown : factor.zero.dtype};
  };
  block = block_for(b[0]);
  for (QuantizedFactor& factor : b) {
    // Weights that are only widened are read in place by the ordinary blocks.
    if (!ir::is_byte(a.values.dtype) && !factor.scale.exists()) return false;
    if (const QuantizedBlock own = block_for(factor); key_fields(own) != key_fields(block))
      return false;
    if (result == DType::Float32 && !factor.scale.exists())
      factor.scale = {DType::Float32, ir::kNoBuffer, ir::to_bits(1.0F)};
  }
  return true;
}

bool QuantizedForm::choose_run(DType result) {
  const std::int64_t depth = shape_->depth();
  run = steady_length(a.scale, depth);
  for (const QuantizedFactor& factor : b)
    run = std::gcd(run,
                   std::gcd(steady_length(factor.scale, depth), steady_length(factor.zero, depth)));
  block.has_groups = run < depth;
  const bool is_real = !ir::is_byte(a.values.dtype);
  if (result == DType::Float32 && !is_real && run > kDeepestRealSum) return false;
  if (block.has_groups &&
      (result == DType::Int32 || plain_.convolution || a.zero.exists() || run < kShortestGroup))
    return false;
  if (shape_->has_windows) run = window_run(plain_);
  // A step that overlaps would multiply an infinity by zero.
  return block.has_groups || is_real ? run % block.step() == 0 : run >= block.step();
}

// The width sets the layout of packed weights, so it follows from those alone.
void QuantizedForm::choose_size(int vector_bytes, bool sums_bytes) {
  const bool has_whole_bytes = ir::is_byte(a.values.dtype) && !block.has_halves;
  block.rows = has_whole_bytes ? kTallestBlock : 4;
  // The older instruction that multiplies bytes saturates at 16 bits, which is safe only for
  // halves.
  if (has_whole_bytes && !sums_bytes) block.a_dtype = DType::Int16;
  const std::int64_t lanes = vector_bytes / kLaneBytes;
  // Weights in groups mostly meet a single row, and then threads share out the strips.
  const std::int64_t together = block.has_groups ? 2 : 1;
  constexpr std::array kSlowdown{1.6, 1.2, 1.04, 1.0};
  double least = HUGE_VAL;
  for (int width = vector_bytes == 64 ? 4 : 2; width > 0; --width) {
    const double cost = kSlowdown[width - 1] * static_cast<double>(ir::round_up(
                                                   shape_->columns(), together * width * lanes));
    if (cost >= least) continue;
    least = cost;
    block.width = width;
  }
  strip = block.width * lanes;
}

}  // namespace lazuli::cpu
