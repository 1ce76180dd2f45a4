#include "backends/cpu/multiplier.hpp"

#include <unistd.h>

#include <bit>
#include <cstring>

#include "ir/message.hpp"

namespace lazuli::cpu {
namespace {

// A right operand up to this size stays in the first-level cache.
constexpr std::int64_t kNearBytes = 16 << 10;
// How dot products ask for their columns: short ones several blocks ahead, and a stream in bytes.
constexpr std::int64_t kShortColumnBytes = 512, kShortBlocksAhead = 6;
constexpr std::int64_t kStreamBytesAhead = 1024, kShortestStreamBytes = 8192;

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
  const auto lanes = vector_bytes / bytes_of(dtype);
  return block_sizes(kind, vector_bytes)[0].width * (kind == BlockKind::Dot ? 1 : lanes);
}

Multiplier::Multiplier(const CodeGenerator& generator, const BlockSet& set, bool waits)
    : generator_(generator),
      set_(set),
      element_bytes_(bytes_of(set.dtype)),
      strip_(strip_width(set.kind, set.dtype, generator.vector_bytes())) {
  const std::vector<BlockSize> sizes = block_sizes(set.kind, generator.vector_bytes());
  unit_ = set.kind == BlockKind::Dot ? strip_ : strip_ / sizes[0].width;
  tallest_ = sizes[0].rows;
  masks_every_width_ = masks_columns(set.kind, sizes[0].width, generator.vector_bytes());
  if (!waits) prepare();
}

void Multiplier::compile() const {
  code_ = generator_.compile_blocks(set_);
  const std::vector<BlockSize> sizes = block_sizes(set_.kind, generator_.vector_bytes());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i].rows > kTallestBlock || sizes[i].width == kRowVectors) {
      (sizes[i].rows > 1 ? pair_ : long_row_) = code_->function<BlockFunction>(i);
      continue;
    }
    for (int rows = 1; rows <= sizes[i].rows; ++rows) {
      blocks_[rows][set_.kind == BlockKind::Dot ? 1 : sizes[i].width] =
          code_->function<BlockFunction>(i);
    }
  }
}

void Multiplier::run_in_pairs(BlockCall call) const {
  const std::int64_t blocks = call.blocks;
  call.blocks = blocks / 2;
  call.rows = 2 * kTallestBlock;
  pair_(&call);
  if (blocks % 2 == 0) return;
  call.a += call.blocks * call.rows * call.a_row_stride;
  call.c += call.blocks * call.rows * call.c_row_stride;
  call.blocks = 1;
  call.rows = kTallestBlock;
  blocks_[kTallestBlock][1](&call);
}

// Columns that follow each other without a gap are one run of memory. A block takes a column from
// each quarter of that, since memory gives four long streams faster than four short ones.
std::int64_t Multiplier::pass_in_streams(BlockCall call, std::int64_t columns) const {
  const std::int64_t length = columns / strip_, step = call.b_stride;
  if (length * step < kShortestStreamBytes) return 0;
  const Sums result{call.c, call.c_row_stride};
  std::array<std::byte, kTallestBlock * kWidest * sizeof(double)> sums;
  call.c = sums.data();
  call.c_row_stride = strip_ * element_bytes_;
  call.b_stride *= length;
  call.last_columns = strip_;
  for (std::int64_t i = 0; i < length; ++i, call.b += step) {
    call.ahead = call.b + kStreamBytesAhead;
    blocks_[call.rows][1](&call);
    const std::byte* sum = sums.data();
    for (std::int64_t row = 0; row < call.rows; ++row) {
      for (std::int64_t stream = 0; stream < strip_; ++stream, sum += element_bytes_) {
        std::byte* place = result.from(row, (stream * length + i) * element_bytes_).data;
        element_bytes_ == 4 ? std::memcpy(place, sum, 4) : std::memcpy(place, sum, 8);
      }
    }
  }
  return length * strip_;
}

inline void Multiplier::pass_along(BlockCall& call, const Strips& b, std::int64_t columns,
                                   std::int64_t distance) const {
  const std::array<BlockFunction, kWidest + 1>& blocks = blocks_[call.rows];
  const std::int64_t a_column_stride = set_.kind == BlockKind::Depthwise ? element_bytes_ : 0;
  call.b = b.data;
  if (call.rows == 1 && distance == 0 && long_row_ != nullptr) {
    for (const std::int64_t count = kRowVectors * unit_; columns >= count; columns -= count) {
      long_row_(&call);
      call.b += count / strip_ * b.strip_stride;
      call.c += count * element_bytes_;
    }
  }
  while (columns > 0) {
    const std::int64_t count =
        std::min(columns, columns >= strip_ || masks_every_width_ ? strip_ : unit_);
    const std::int64_t others = (count - 1) >> std::countr_zero<std::uint64_t>(unit_);
    call.last_columns = count - others * unit_;
    call.ahead = call.b + distance;
    if (others == 0 && call.blocks > 1 && pair_ != nullptr) {
      run_in_pairs(call);
    } else {
      blocks[others + 1](&call);
    }
    call.a += count * a_column_stride;
    call.b += count == strip_ ? b.strip_stride : count * b.column_stride;
    call.c += count * element_bytes_;
    columns -= count;
  }
}

// One block of rows passes along all the columns, so that those rows stay in the first-level cache.
// If the columns would stay there instead, each call goes down many blocks.
void Multiplier::multiply(const LeftRows& a, std::int64_t rows, const Strips& b,
                          std::int64_t columns, Sums c, bool adds, Lookahead ahead) const {
  BlockCall call{.blocks = 1,
                 .rows = rows,
                 .last_columns = 0,
                 .a = a.data,
                 .a_row_stride = a.row_stride,
                 .a_depth_stride = a.depth_stride,
                 .run_offsets = a.run_offsets,
                 .runs = a.runs,
                 .depth = a.depth,
                 .b = b.data,
                 .b_stride = set_.kind == BlockKind::Dot ? b.column_stride : b.depth_stride,
                 .b_strip_stride = b.strip_stride,
                 .c = c.data,
                 .c_row_stride = c.row_stride,
                 .adds = adds,
                 .ahead = b.data,
                 .ahead_stride = ahead.stride};
  if (set_.kind == BlockKind::Dot) {
    const std::int64_t column_bytes = a.depth * bytes_of(set_.b_dtype);
    ahead = {};
    ahead.distance = b.strip_stride * (column_bytes <= kShortColumnBytes ? kShortBlocksAhead : 1);
    if (rows <= tallest_ && !adds && b.column_stride == column_bytes) {
      const std::int64_t done = pass_in_streams(call, columns);
      call.c += done * element_bytes_;
      pass_along(call, b.from(done / strip_, 0), columns - done, ahead.distance);
      return;
    }
  }
  const bool goes_down =
      columns <= strip_ || a.runs * a.depth * columns * element_bytes_ <= kNearBytes;
  for (std::int64_t row = 0; row < rows; row += call.blocks * call.rows) {
    const std::int64_t left = rows - row;
    call.rows = std::min(next_height(left), ahead.is_whole ? 4 : tallest_);
    const std::int64_t kept = left % kTallestBlock == 0 ? 0 : kShortRest + 1;
    call.blocks = goes_down && call.rows == kTallestBlock ? (left - kept) / kTallestBlock : 1;
    call.ahead_stride = ahead.stride;
    call.a = a.from(row).data;
    call.c = c.from(row).data;
    pass_along(call, b, columns, ahead.distance);
    ahead.pass(a, call.blocks * call.rows);
  }
}

std::string Multiplier::block_size() const { return cat(tallest_, " x ", strip_); }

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
