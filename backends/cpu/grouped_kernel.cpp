// Runs a convolution with many small groups. A task copies the part of the input that some groups
// need, with its padding, so that every window is whole. Each group is then a narrow matmul. If
// each has a single channel, the convolution is *depthwise*, and vectors run along the groups
// instead.
#include <cstring>

#include "backends/cpu/copy_tile.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/packed_weights.hpp"
#include "ir/message.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// Of the result, in one task.
constexpr std::int64_t kFewestColumns = 18;
constexpr std::int64_t kMostColumns = 120;
constexpr std::int64_t kTasksForEachThread = 3;
// A window is one sum, so it must not be much deeper than a slab.
constexpr std::int64_t kDeepestWindow = 640;

constexpr std::int64_t kLargestPatch = std::int64_t{16} << 20;

// One axis of space. A convolution with one axis gets a first axis of size 1.
struct Axis {
  Axis() = default;
  Axis(const ir::FusedProduct& product, std::size_t axis)
      : Axis(product, product.convolution.value(), axis) {}
  Axis(const ir::FusedProduct& product, const ir::Convolution& geometry, std::size_t axis)
      : input(product.a.layout.shape[axis + 1]),
        result(product.shape[axis + 1]),
        window(product.b[0].layout.shape[axis + 2]),
        step(geometry.step[axis]),
        dilation(geometry.dilation[axis]),
        before(geometry.before[axis]) {}

  // The padded input that this many results read.
  [[nodiscard]] std::int64_t reach(std::int64_t results) const {
    return (results - 1) * step + (window - 1) * dilation + 1;
  }
  [[nodiscard]] Range source(Range results) const {
    return {results.first * step - before, reach(results.count)};
  }

  std::int64_t input = 1;
  std::int64_t result = 1;
  std::int64_t window = 1;
  std::int64_t step = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
};

// Whether both axes count. A convolution along one axis is often exported with a second of size 1.
bool is_planar(const ir::FusedProduct& product) {
  if (product.shape.size() != 4) return false;
  const Axis last(product, 1);
  return last.input > 1 || last.result > 1 || last.window > 1 || last.before > 0;
}

Axis first_axis(const ir::FusedProduct& product) {
  return is_planar(product) ? Axis(product, 0) : Axis();
}
Axis last_axis(const ir::FusedProduct& product) { return {product, is_planar(product) ? 1U : 0U}; }

bool is_depthwise(const Shape& weights) { return weights[1] == 1 && weights.back() == 1; }

// Depthwise, the groups are the lines of one matrix, and the taps are its depth.
Side weights_side(const ir::FusedProduct& product) {
  Side side = ProductForm(product).rights[0];
  if (!is_depthwise(product.b[0].layout.shape)) return side;
  side.lines = side.matrices.shape[0];
  side.line_stride = side.matrices.strides[0];
  side.matrices = {side.matrices.offset, {}, {}};
  return side;
}

class GroupedKernel final : public runtime::Kernel {
 public:
  GroupedKernel(ir::FusedProduct product, const CodeGenerator& generator, int threads)
      : product_(std::move(product)),
        y_(first_axis(product_)),
        x_(last_axis(product_)),
        all_groups_(product_.b[0].layout.shape[0]),
        inputs_(product_.b[0].layout.shape.back()),
        outputs_(product_.b[0].layout.shape[1]),
        is_depthwise_(is_depthwise(product_.b[0].layout.shape)),
        bytes_(static_cast<std::int64_t>(itemsize(product_.dtype))),
        threads_(runtime::threads_for(ir::operation_count(product_) / 8, threads)),
        multiplier_(generator, {is_depthwise_ ? BlockKind::Depthwise : BlockKind::Outer,
                                product_.dtype, product_.dtype}),
        side_(weights_side(product_)),
        weights_(side_, multiplier_.strip(), generator, 1),
        epilogue_(product_.epilogue, product_.shape, {std::ssize(product_.shape) - 1, 1},
                  generator) {
    choose_sizes(generator.vector_bytes());
    for (std::int64_t y = 0; y < y_.window; ++y) {
      for (std::int64_t x = 0; x < (is_depthwise_ ? 1 : x_.window); ++x)
        run_offsets_.push_back(y * y_.dilation * line_pitch_ + x * x_.dilation * pixel_pitch_);
    }
    patch_ = worker_.reserve(y_.reach(rows_) * line_pitch_);
    sums_ = worker_.reserve(pixels_in({0, lines_together_}, columns_) * sum_pitch_);
    epilogue_scratch_ = worker_.reserve(epilogue_.scratch_bytes());
  }

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    const std::shared_ptr<const runtime::Storage> kept = weights_.kept(buffers, false);
    std::byte* pack = kept ? kept->data() : scratch.data() + threads_ * worker_.bytes();
    if (!kept) {
      if (runtime::Storage* storage = buffers[side_.buffer].storage) storage->keep_contents();
      weights_.pack(buffers, pack);
    }
    runtime::parallel_for_each(task_count(), threads_, [&](std::int64_t task, int worker) {
      run_task(buffers, pack, task, scratch.data() + worker * worker_.bytes());
    });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return threads_ * worker_.bytes() + weights_.bytes();
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return std::cmp_equal(buffer, side_.buffer) && is_only_packed(product_, buffer);
  }
  [[nodiscard]] std::string implementation() const override {
    return cat(is_depthwise_ ? "depthwise" : "grouped", " blocks of ", multiplier_.block_size(),
               " over tiles of ", rows_, " x ", columns_, " x ", groups_ * outputs_, ", ",
               describe_team(threads_));
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return multiplier_.code(form) + epilogue_.code(form);
  }

 private:
  void choose_sizes(int vector_bytes) {
    const std::int64_t strip = multiplier_.strip();
    groups_ = std::min(all_groups_, even_share(all_groups_, 2 * strip / std::max(inputs_, outputs_),
                                               is_depthwise_ ? strip : 1));
    const auto pitch = [&](std::int64_t channels) {
      return is_depthwise_ ? ir::round_up<std::int64_t>(groups_ * bytes_, vector_bytes)
                           : padded_row_bytes(groups_ * channels, product_.dtype);
    };
    pixel_pitch_ = pitch(inputs_);
    sum_pitch_ = pitch(outputs_);
    // A patch should have a few rows of results, or most of it would be copied several times.
    const std::int64_t pixels = core_cache_bytes() / 4 / std::max(pixel_pitch_, sum_pitch_);
    const std::int64_t widest = pixels / y_.reach(std::min<std::int64_t>(y_.result, 4)) / x_.step;
    columns_ = std::min(
        x_.result,
        even_share(x_.result, std::clamp(widest, kFewestColumns, kMostColumns), kTallestBlock));
    rows_ = even_share(y_.result, (pixels / x_.reach(columns_) - y_.reach(1)) / y_.step + 1, 1);
    while (threads_ > 1 && task_count() < kTasksForEachThread * threads_ && rows_ > 4)
      rows_ = even_share(y_.result, rows_ / 2, 1);
    line_pitch_ = x_.reach(columns_) * pixel_pitch_;
    // A group's weights then serve all the lines while they are near, and its blocks are full. The
    // sums for the padding between the lines are dropped.
    if (!is_depthwise_ && x_.step == 1 && y_.step == 1 && 3 * x_.reach(columns_) <= 4 * columns_)
      lines_together_ = rows_;
  }

  // From the first result of these lines to the last.
  [[nodiscard]] std::int64_t pixels_in(Range lines, std::int64_t columns) const {
    return (lines.count - 1) * x_.reach(columns_) + columns;
  }

  [[nodiscard]] std::int64_t task_count() const {
    return product_.shape[0] * ir::ceil_div(y_.result, rows_) * ir::ceil_div(x_.result, columns_) *
           ir::ceil_div(all_groups_, groups_);
  }

  void copy_patch(const std::byte* image, Range rows, Range columns, Range channels,
                  std::byte* to) const {
    const std::int64_t first = std::clamp<std::int64_t>(-columns.first, 0, columns.count);
    const std::int64_t end = std::clamp(x_.input - columns.first, first, columns.count);
    const std::int64_t all_channels = all_groups_ * inputs_;
    for (std::int64_t y = rows.first; y < rows.end(); ++y, to += line_pitch_) {
      if (y < 0 || y >= y_.input || first == end) {
        std::memset(to, 0, columns.count * pixel_pitch_);
        continue;
      }
      std::memset(to, 0, first * pixel_pitch_);
      const std::byte* from =
          image + ((y * x_.input + columns.first + first) * all_channels + channels.first) * bytes_;
      copy_rows(to + first * pixel_pitch_, pixel_pitch_, from, all_channels * bytes_, end - first,
                channels.count * bytes_);
      std::memset(to + end * pixel_pitch_, 0, (columns.count - end) * pixel_pitch_);
    }
  }

  void multiply(const std::byte* corner, std::int64_t pixels, const std::byte* pack, Range groups,
                Sums sums) const {
    LeftRows windows{corner,
                     x_.step * pixel_pitch_,
                     is_depthwise_ ? x_.dilation * pixel_pitch_ : bytes_,
                     is_depthwise_ ? x_.window : inputs_,
                     std::ssize(run_offsets_),
                     run_offsets_.data()};
    if (is_depthwise_) {
      multiplier_.multiply(windows, pixels, weights_.strips(pack, 0, groups.first, 0), groups.count,
                           sums, false);
      return;
    }
    for (std::int64_t i = 0; i < groups.count; ++i, windows.data += inputs_ * bytes_) {
      const Strips now = weights_.strips(pack, groups.first + i, 0, 0),
                   next = weights_.strips(pack, groups.first + i + 1, 0, 0);
      multiplier_.multiply(windows, pixels, now, outputs_, sums.from(0, i * outputs_ * bytes_),
                           false, {now, next.data, now.depth_stride, pixels});
    }
  }

  void run_task(Buffers buffers, const std::byte* pack, std::int64_t task,
                std::byte* scratch) const {
    const auto take = [&](std::int64_t extent, std::int64_t size) {
      const std::int64_t parts = ir::ceil_div(extent, size);
      return part_of(extent, size, std::exchange(task, task / parts) % parts);
    };
    const Range groups = take(all_groups_, groups_);
    const Range columns = take(x_.result, columns_);
    const Range rows = take(y_.result, rows_);
    const std::int64_t image = task;
    const std::byte* input =
        buffers[product_.a.buffer].data +
        (product_.a.layout.offset + image * y_.input * x_.input * all_groups_ * inputs_) * bytes_;
    copy_patch(input, y_.source(rows),
               {x_.source(columns).first, x_.reach(lines_together_ > 1 ? columns_ : columns.count)},
               {groups.first * inputs_, groups.count * inputs_}, scratch + patch_);
    const Sums sums{scratch + sums_, sum_pitch_};
    for (std::int64_t row = 0; row < rows.count; row += lines_together_) {
      const Range lines{rows.first + row, std::min(lines_together_, rows.count - row)};
      multiply(scratch + patch_ + row * y_.step * line_pitch_, pixels_in(lines, columns.count),
               pack, groups, sums);
      for (std::int64_t i = 0; i < lines.count; ++i) {
        const std::int64_t pixel =
            (image * y_.result + lines.first + i) * x_.result + columns.first;
        epilogue_.run(buffers, {pixel, columns.count},
                      {groups.first * outputs_, groups.count * outputs_},
                      {sums.from(i * x_.reach(columns_))}, scratch + epilogue_scratch_);
      }
    }
  }

  ir::FusedProduct product_;
  Axis y_;
  Axis x_;
  std::int64_t all_groups_;
  std::int64_t inputs_;  // The channels of one group; likewise `outputs_`.
  std::int64_t outputs_;
  bool is_depthwise_;
  std::int64_t bytes_;
  int threads_;
  Multiplier multiplier_;
  Side side_;
  PackedWeights weights_;
  TileProgram epilogue_;
  std::int64_t rows_ = 0;  // These three are the size of a task.
  std::int64_t columns_ = 0;
  std::int64_t groups_ = 0;
  std::int64_t lines_together_ = 1;
  std::int64_t sum_pitch_ = 0;
  std::int64_t pixel_pitch_ = 0;
  std::int64_t line_pitch_ = 0;
  std::vector<std::int64_t> run_offsets_;
  ScratchLayout worker_;
  std::size_t patch_ = 0;
  std::size_t sums_ = 0;
  std::size_t epilogue_scratch_ = 0;
};

}  // namespace

std::optional<double> grouped_cost(const ir::FusedProduct& product, int vector_bytes) {
  constexpr double kDepthwiseMultiplyAdd = 0.2, kNarrowMultiplyAdd = 0.32, kLine = 1500;
  const Shape& weights = product.b[0].layout.shape;
  if (!product.convolution || product.convolution->rank() > 2 || weights[0] == 1)
    return std::nullopt;
  const std::int64_t depth = ir::element_count(weights) / weights[0] / weights[1];
  // Without a window, the input is as good in place.
  if (!is_depthwise(weights) && (depth > kDeepestWindow || depth == weights.back()))
    return std::nullopt;
  const auto reach = [](const Axis& axis, std::int64_t results) {
    return static_cast<double>(axis.reach(std::min(results, axis.result)));
  };
  if (reach(first_axis(product), 1) * reach(last_axis(product), kMostColumns) *
          static_cast<double>(std::max<std::int64_t>(8 * vector_bytes, 8 * weights.back())) >
      kLargestPatch)
    return std::nullopt;
  const std::int64_t lanes = vector_bytes / static_cast<std::int64_t>(itemsize(product.dtype));
  const std::int64_t pixels = ir::element_count(product.shape) / product.shape.back();
  const std::int64_t lines = pixels / last_axis(product).result;
  const std::int64_t padded = is_depthwise(weights) ? ir::round_up(weights[0], lanes)
                                                    : weights[0] * ir::round_up(weights[1], lanes);
  return (is_depthwise(weights) ? kDepthwiseMultiplyAdd : kNarrowMultiplyAdd) *
             static_cast<double>(pixels) * static_cast<double>(padded) *
             static_cast<double>(depth) +
         kLine * static_cast<double>(lines) +
         (is_plain_store(product.epilogue, product.shape) ? 0
                                                          : ir::operation_count(product.epilogue));
}

KernelPtr make_grouped_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                              int threads) {
  return std::make_unique<GroupedKernel>(std::move(product), generator, threads);
}

}  // namespace lazuli::cpu
