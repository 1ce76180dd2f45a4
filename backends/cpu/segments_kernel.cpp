// A thread takes a range of segments. Generated code computes their terms a few at a time into its
// cache, from where they are added up. No segment is shared, so no result depends on the threads.
#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/tile_program.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

constexpr std::int64_t kTileBytes = 16 << 10;

// In double, as a reduction is. Integers must be unsigned, to wrap.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
[[gnu::always_inline]] inline Total<T> sum_of(const T* terms, std::int64_t count) {
  constexpr std::int64_t kChains = 8;
  Total<T> sum = 0;
  if (count >= 2 * kChains) {
    std::array<Total<T>, kChains> sums{};
    for (; count >= kChains; count -= kChains, terms += kChains) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kChains; ++i) sums[i] += terms[i];
    }
    sum = std::reduce(sums.begin(), sums.end());
  }
  for (std::int64_t i = 0; i < count; ++i) sum += terms[i];
  return sum;
}

// std::is_sorted does not use vectors.
bool never_fall(const std::int64_t* offsets, std::int64_t steps) {
  std::uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::uint64_t from = offsets[i], to = offsets[i + 1];
    signs |= to | (to - from);
  }
  return static_cast<std::int64_t>(signs) >= 0;
}

// Adds up the segments that end within `rows`, whose terms are in `tile`. Returns how many they
// are.
template <class T>
std::int64_t sum_whole_segments(const T* tile, Range rows, std::span<const std::int64_t> offsets,
                                T* result) {
  const std::int64_t* next = offsets.data() + 1;
  const std::int64_t* const last = offsets.data() + offsets.size();
  for (std::int64_t row = offsets[0]; next != last && *next <= rows.end(); row = *next++)
    *result++ = static_cast<T>(sum_of(tile + (row - rows.first), *next - row));
  return next - offsets.data() - 1;
}

class SegmentsKernel final : public runtime::Kernel {
 public:
  SegmentsKernel(const ir::Segments& work, const CodeGenerator& generator, int threads)
      : work_(work),
        terms_(work.terms, {work.length, work.inner}, work.inner == 1 ? Range{0, 2} : Range{1, 1},
               generator),
        row_bytes_(work.inner * itemsize(work.dtype)),
        tile_rows_(std::max<std::int64_t>(kTileBytes / row_bytes_, 1)),
        tile_bytes_(ir::round_up<std::size_t>(tile_rows_ * row_bytes_, ir::kCacheLineBytes)),
        threads_(runtime::threads_for(ir::operation_count(work) / 4, threads)) {}

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    const auto* offsets =
        reinterpret_cast<const std::int64_t*>(buffers[work_.offsets].data) + work_.first_offset;
    runtime::parallel_for(
        work_.count, threads_, [&](std::int64_t first, std::int64_t last, int worker) {
          if (offsets[first] < 0 || offsets[last] > work_.length ||
              !never_fall(offsets + first, last - first))
            runtime::throw_refusal(ir::Op::SegmentSum, work_.where);
          const auto sum = work_.dtype == DType::Float32   ? &SegmentsKernel::add_up<float>
                           : work_.dtype == DType::Float64 ? &SegmentsKernel::add_up<double>
                                                           : &SegmentsKernel::add_up<std::uint64_t>;
          (this->*sum)(buffers, offsets, {first, last - first},
                       scratch.data() + worker * worker_bytes());
        });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return threads_ * worker_bytes(); }
  [[nodiscard]] std::string implementation() const override {
    return cat(work_.count, " segments, whose terms are computed ", tile_rows_, " rows at a time, ",
               describe_team(threads_));
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return terms_.code(form);
  }

 private:
  [[nodiscard]] std::size_t worker_bytes() const {
    return tile_bytes_ + ir::round_up(terms_.scratch_bytes(), ir::kCacheLineBytes) + totals_bytes();
  }
  [[nodiscard]] std::size_t totals_bytes() const {
    return ir::round_up<std::size_t>(work_.inner * sizeof(double), ir::kCacheLineBytes);
  }

  template <class T>
  void add_up(Buffers buffers, const std::int64_t* offsets, Range segments,
              std::byte* scratch) const {
    const std::int64_t inner = work_.inner, end = offsets[segments.end()];
    const T* tile = reinterpret_cast<const T*>(scratch);
    T* result = reinterpret_cast<T*>(buffers.back().data) + segments.first * inner;
    auto* totals = reinterpret_cast<Total<T>*>(scratch + worker_bytes() - totals_bytes());
    Range held{offsets[segments.first], 0};
    // Calls add(terms, count) on runs of rows that cover the segment.
    const auto for_runs = [&](std::int64_t segment, const auto& add) {
      for (std::int64_t row = offsets[segment], stop = offsets[segment + 1]; row < stop;) {
        if (row == held.end()) {
          held = {row, std::min(tile_rows_, end - row)};
          terms_.run(buffers, inner == 1 ? Range{0, 1} : held, inner == 1 ? held : Range{0, inner},
                     {{scratch, row_bytes_}}, scratch + tile_bytes_);
        }
        const std::int64_t count = std::min(stop, held.end()) - row;
        add(tile + (row - held.first) * inner, count);
        row += count;
      }
    };
    for (std::int64_t segment = segments.first; inner == 1 && segment < segments.end();) {
      Total<T> total = 0;
      for_runs(segment, [&](const T* terms, std::int64_t count) { total += sum_of(terms, count); });
      *result++ = static_cast<T>(total);
      ++segment;
      const std::int64_t whole =
          sum_whole_segments(tile, held, {offsets + segment, offsets + segments.end() + 1}, result);
      segment += whole;
      result += whole;
    }
    for (std::int64_t segment = segments.first; inner > 1 && segment < segments.end();
         ++segment, result += inner) {
      std::fill_n(totals, inner, 0);
      for_runs(segment, [&](const T* terms, std::int64_t count) {
        for (; count > 0; --count, terms += inner) {
#pragma omp simd
          for (std::int64_t k = 0; k < inner; ++k) totals[k] += terms[k];
        }
      });
#pragma omp simd
      for (std::int64_t k = 0; k < inner; ++k) result[k] = static_cast<T>(totals[k]);
    }
  }

  ir::Segments work_;
  TileProgram terms_;
  std::int64_t row_bytes_;
  std::int64_t tile_rows_;
  std::size_t tile_bytes_;
  int threads_;
};

}  // namespace

KernelPtr make_segments_kernel(const ir::Segments& work, const CodeGenerator& generator,
                               int threads) {
  return std::make_unique<SegmentsKernel>(work, generator, threads);
}

}  // namespace lazuli::cpu
