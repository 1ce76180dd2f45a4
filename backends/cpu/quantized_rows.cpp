#include "backends/cpu/quantized_rows.hpp"

#include <cstring>

namespace lazuli::cpu {
namespace {

std::uint32_t sum_of_bytes(const std::byte* bytes, std::int64_t count, bool is_signed) {
  constexpr std::int64_t kMostInShort = 256;
  const std::uint8_t sign = is_signed ? 128 : 0;
  std::uint32_t total = 0;
  for (std::int64_t first = 0; first < count; first += kMostInShort) {
    const std::int64_t end = std::min(count, first + kMostInShort);
    std::uint16_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::int64_t i = first; i < end; ++i) sum += static_cast<std::uint8_t>(bytes[i]) ^ sign;
    total += sum;
  }
  return total - static_cast<std::uint32_t>(sign * count);
}

float read_scale(const Field& scale, Buffers buffers, std::int64_t position) {
  const std::byte* data = scale.data(buffers);
  float value = 0;
  if (scale.dtype == DType::Float32) {
    std::memcpy(&value, data + position * sizeof(float), sizeof(float));
  } else {
    ir::convert_elements(data + position * bytes_of(scale.dtype), scale.dtype, &value,
                         DType::Float32, 1);
  }
  return value;
}

}  // namespace

QuantizedRows::QuantizedRows(const QuantizedForm& form, ScratchLayout& scratch)
    : form_(form),
      side_(form.shape().left),
      groups_(form.groups()),
      has_row_scales_(form.a.scale.varies_by_line()),
      widens_(form.block.a_dtype == DType::Int16),
      held_(scratch.reserve(sizeof(Range))),
      terms_(scratch.reserve(kTallestBlock * groups_ * sizeof(RowTerm))) {
  const std::int64_t depth = form.shape().depth();
  if (form.shape().has_windows) windows_.emplace(form.shape(), depth, scratch);
  for (std::int64_t k = 0; k < depth; k += form.run) {
    adjacent_runs_.push_back(k * bytes_of(side_.stored));
    if (widens_) widened_runs_.push_back(k * bytes_of(DType::Int16));
    if (form.a.scale.exists()) scale_positions_.push_back(form.a.scale.depth.position(k));
  }
  if (!widens_) return;
  widened_pitch_ = padded_row_bytes(depth, DType::Int16);
  widened_ = scratch.reserve(kTallestBlock * widened_pitch_);
}

void QuantizedRows::forget(std::byte* scratch) const { new (scratch + held_) Range; }

std::pair<LeftRows, std::int64_t> QuantizedRows::get(const Inputs& inputs, std::int64_t matrix,
                                                     Range rows, std::byte* scratch) const {
  const std::int64_t bytes = bytes_of(side_.stored);
  const auto without_gaps = [&](const std::byte* data, std::int64_t row_stride) {
    return LeftRows{
        data, row_stride, bytes, form_.run, std::ssize(adjacent_runs_), adjacent_runs_.data()};
  };
  if (!windows_) {
    const std::int64_t first = side_.matrices.position(matrix) + rows.first * side_.line_stride;
    return {
        without_gaps(inputs.buffers[side_.buffer].data + first * bytes, side_.line_stride * bytes),
        rows.count};
  }
  const auto [left, count] =
      windows_->get(inputs.buffers, matrix, rows, {0, std::ssize(adjacent_runs_) * form_.run},
                    scratch, static_cast<std::byte>(inputs.zero));
  return {left.depth == form_.run ? left : without_gaps(left.data, left.row_stride), count};
}

void QuantizedRows::widen(const LeftRows& a, std::byte* to) const {
  auto* wide = reinterpret_cast<std::int16_t*>(to);
  const std::int64_t depth = a.depth;
  const int sign = side_.stored == DType::Int8 ? 128 : 0;
  for (std::int64_t run = 0; run < a.runs; ++run, wide += depth) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(a.data + a.run_offsets[run]);
#pragma omp simd
    for (std::int64_t k = 0; k < depth; ++k)
      wide[k] = static_cast<std::int16_t>((bytes[k] ^ sign) - sign);
  }
}

void QuantizedRows::write_terms(const Inputs& inputs, const LeftRows& a, std::int64_t line,
                                RowTerm* terms) const {
  const std::int64_t runs = a.runs / groups_;
  const Field& scale = form_.a.scale;
  const std::int64_t first = has_row_scales_ ? scale.lines.position(line) : scale.lines.offset;
  for (std::int64_t group = 0; group < groups_; ++group) {
    RowTerm& term = terms[group] = {};
    if (scale.exists())
      term.scale = read_scale(scale, inputs.buffers, first + scale_positions_[group]);
    if (!inputs.needs_sums) continue;
    auto shortfall = static_cast<std::uint32_t>(inputs.zero * runs * a.depth);
    for (std::int64_t run = group * runs; run < (group + 1) * runs; ++run)
      shortfall -= sum_of_bytes(a.data + a.run_offsets[run], a.depth, side_.stored == DType::Int8);
    term.shortfall = static_cast<std::int32_t>(shortfall);
  }
}

void QuantizedRows::give(QuantizedCall& call, const Inputs& inputs, const LeftRows& a,
                         std::int64_t matrix, std::int64_t row, std::byte* scratch) const {
  call.a = widens_ ? scratch + widened_ : a.data;
  call.a_row_stride = widens_ ? widened_pitch_ : a.row_stride;
  call.run_offsets = widens_ ? widened_runs_.data() : a.run_offsets;
  call.runs = a.runs;
  call.groups = groups_;
  call.depth = a.depth;
  call.a_zero = inputs.zero;
  if (side_.stored == DType::Float32) return;

  auto* terms = reinterpret_cast<RowTerm*>(scratch + terms_);
  const bool differ = inputs.needs_sums || has_row_scales_ || widens_;
  call.terms = terms;
  call.terms_row_stride = differ ? groups_ * static_cast<std::int64_t>(sizeof(RowTerm)) : 0;
  const Range wanted = differ ? Range{matrix * side_.lines + row, call.rows} : Range{0, 1};
  if (std::exchange(*reinterpret_cast<Range*>(scratch + held_), wanted) == wanted) return;
  const std::int64_t line = side_.matrix_numbers.position(matrix) * side_.lines + row;
  for (std::int64_t i = 0; i < wanted.count; ++i) {
    write_terms(inputs, a.from(i), line + i, terms + i * groups_);
    if (widens_) widen(a.from(i), scratch + widened_ + i * widened_pitch_);
  }
}

}  // namespace lazuli::cpu
