#include "backends/cpu/multiplier.hpp"

#include <unistd.h>

#include "ir/message.hpp"

namespace lazuli::cpu {
namespace {

std::int64_t unit_width(BlockKind kind, DType dtype, int vector_bytes) {
  return kind == BlockKind::Dot ? 1 : vector_bytes / static_cast<std::int64_t>(itemsize(dtype));
}

template <class T>
void add_rows(Sums to, Sums from, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    T* total = reinterpret_cast<T*>(to.from(row).data);
    const T* part = reinterpret_cast<const T*>(from.from(row).data);
#pragma omp simd
    for (std::int64_t i = 0; i < columns; ++i) total[i] += part[i];
  }
}

}  // namespace

std::int64_t strip_width(BlockKind kind, DType dtype, int vector_bytes) {
  return block_sizes(kind, vector_bytes)[0].width * unit_width(kind, dtype, vector_bytes);
}

Multiplier::Multiplier(const CodeGenerator& generator, const BlockSet& set)
    : generator_(generator),
      set_(set),
      code_(generator.compile_blocks(set)),
      element_bytes_(static_cast<std::int64_t>(itemsize(set.dtype))),
      unit_(unit_width(set.kind, set.dtype, generator.vector_bytes())),
      strip_(strip_width(set.kind, set.dtype, generator.vector_bytes())),
      widest_(strip_ / unit_) {
  std::size_t number = 0;
  for (const auto [rows, width] : block_sizes(set.kind, generator.vector_bytes())) {
    blocks_[rows][width] = code_->function<BlockFunction>(number++);
    for (std::size_t left = rows; left < heights_.size(); ++left)
      heights_[left] = std::max<std::int64_t>(heights_[left], rows);
    const bool is_masked = masks_last_vector(set.kind, width, generator.vector_bytes());
    for (std::int64_t left = is_masked ? (width - 1) * unit_ + 1 : width * unit_; left < strip_;
         ++left)
      edge_widths_[left] = std::max(edge_widths_[left], static_cast<std::uint8_t>(width));
  }
  // Two rows cannot hide the latency of their sums, so eight are better as four and four.
  heights_[8] = std::min<std::int64_t>(heights_[8], 4);
}

BlockCall Multiplier::call_for(const LeftRows& a, const Strips& b, Sums c, bool adds,
                               Lookahead ahead) const {
  return {.a = a.data,
          .a_row_stride = a.row_stride,
          .a_depth_stride = a.depth_stride,
          .run_offsets = a.run_offsets,
          .runs = a.runs,
          .depth = a.depth,
          .b_stride = set_.kind == BlockKind::Dot ? b.column_stride : b.depth_stride,
          .c = c.data,
          .c_row_stride = c.row_stride,
          .adds = adds,
          .ahead_stride = ahead.stride};
}

inline void Multiplier::pass_along(BlockCall& call, std::int64_t height, const Strips& b,
                                   std::int64_t columns, std::int64_t distance) const {
  const std::array<BlockFunction, kWidest + 1>& blocks = blocks_[height];
  const std::int64_t a_column_stride = set_.kind == BlockKind::Depthwise ? element_bytes_ : 0;
  const auto run = [&](std::int64_t width, std::int64_t count) {
    blocks[width](&call);
    call.a += count * a_column_stride;
    call.c += count * element_bytes_;
    columns -= count;
  };
  call.last_lanes = unit_;
  for (call.b = b.data; columns >= strip_; call.b += b.strip_stride) {
    call.ahead = call.b + distance;
    run(widest_, strip_);
  }
  call.ahead = call.b + distance;
  while (columns > 0) {
    const std::int64_t width = edge_widths_[columns], count = std::min(width * unit_, columns);
    call.last_lanes = count - (width - 1) * unit_;
    run(width, count);
    call.b += count * b.column_stride;
  }
}

void Multiplier::multiply_block(const LeftRows& a, std::int64_t height, const Strips& b,
                                std::int64_t columns, Sums c, bool adds, Lookahead ahead) const {
  BlockCall call = call_for(a, b, c, adds, ahead);
  pass_along(call, height, b, columns, ahead.distance);
}

void Multiplier::multiply(const LeftRows& a, std::int64_t rows, const Strips& b,
                          std::int64_t columns, Sums c, bool adds, Lookahead ahead) const {
  BlockCall call = call_for(a, b, c, adds, ahead);
  for (std::int64_t row = 0; row < rows; row += height(rows - row), ahead.pass(a)) {
    call.a = a.from(row).data;
    call.c = c.from(row).data;
    pass_along(call, height(rows - row), b, columns, ahead.distance);
  }
}

std::string Multiplier::block_size() const { return cat(heights_.back(), " x ", strip_); }

std::string Multiplier::code(runtime::CodeForm form) const {
  return generator_.print_blocks(set_, form);
}

void add_sums(Sums to, Sums from, std::int64_t rows, std::int64_t columns, DType dtype) {
  const auto add = dtype == DType::Float32   ? add_rows<float>
                   : dtype == DType::Float64 ? add_rows<double>
                   : itemsize(dtype) == 4    ? add_rows<std::uint32_t>
                                             : add_rows<std::uint64_t>;
  add(to, from, rows, columns);
}

std::int64_t core_cache_bytes() {
  static const std::int64_t bytes =
      std::clamp(sysconf(_SC_LEVEL2_CACHE_SIZE), 256L << 10, 2L << 20);
  return bytes;
}

}  // namespace lazuli::cpu
