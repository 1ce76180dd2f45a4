// Runs a convolution with many small groups. A task takes a patch of the input for some of the
// groups. Each is then a narrow matmul. If each has a single channel, the convolution is
// *depthwise*, and vectors run along the groups instead.
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/patches.hpp"
#include "ir/message.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// Of the result, in one task.
constexpr std::int64_t kFewestColumns = 18;
constexpr std::int64_t kMostColumns = 120;
constexpr std::int64_t kTasksForEachThread = 2;
// No sum is cut into slabs here, so none may be much deeper than one.
constexpr std::int64_t kDeepestSum = 640;

constexpr std::int64_t kLargestPatch = std::int64_t{16} << 20;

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

// How the result is cut into tasks.
struct Tasks {
  Tasks(const ir::FusedProduct& product, int vector_bytes, int threads)
      : y(SpaceAxis::first(product)),
        x(SpaceAxis::last(product)),
        images(product.shape[0]),
        all_groups(product.b[0].layout.shape[0]) {
    const Shape& weights = product.b[0].layout.shape;
    const std::int64_t strip = strip_width(BlockKind::Outer, product.dtype, vector_bytes);
    const std::int64_t most = product.feeder && all_groups > 2 * strip
                                  ? strip
                                  : 2 * strip / std::max(weights[1], weights.back());
    groups = std::min(all_groups, even_share(all_groups, most, is_depthwise(weights) ? strip : 1));
    const auto pitch = [&](std::int64_t channels) {
      return is_depthwise(weights)
                 ? ir::round_up<std::int64_t>(groups * bytes_of(product.dtype), vector_bytes)
                 : padded_row_bytes(groups * channels, product.dtype);
    };
    pixel_pitch = pitch(weights.back());
    sum_pitch = pitch(weights[1]);
    // A patch should have a few lines of results, or most of it would be made several times.
    const std::int64_t pixels =
        core_cache_bytes() / (product.feeder ? 2 : 4) / std::max(pixel_pitch, sum_pitch);
    const std::int64_t widest = pixels / y.reach(std::min<std::int64_t>(y.result, 4)) / x.step;
    columns = std::min(
        x.result,
        even_share(x.result, std::clamp(widest, kFewestColumns, kMostColumns), kTallestBlock));
    lines = even_share(y.result, (pixels / x.reach(columns) - y.reach(1)) / y.step + 1, 1);
    while (threads > 1 && count() < kTasksForEachThread * threads && lines > 4)
      lines = even_share(y.result, lines / 2, 1);
  }

  [[nodiscard]] std::int64_t count() const {
    return images * ir::ceil_div(y.result, lines) * ir::ceil_div(x.result, columns) *
           ir::ceil_div(all_groups, groups);
  }
  // How often an element of the input is part of a patch, on average.
  [[nodiscard]] double overlap() const {
    const auto along = [](const SpaceAxis& axis, std::int64_t size) {
      return static_cast<double>(ir::ceil_div(axis.result, size)) *
             static_cast<double>(std::min(axis.reach(size), axis.input)) /
             static_cast<double>(axis.input);
    };
    return along(y, lines) * along(x, columns);
  }

  SpaceAxis y;
  SpaceAxis x;
  std::int64_t images;
  std::int64_t all_groups;
  std::int64_t lines = 0;  // These three are the size of one.
  std::int64_t columns = 0;
  std::int64_t groups = 0;
  std::int64_t pixel_pitch = 0;  // In bytes, in a patch and in its sums.
  std::int64_t sum_pitch = 0;
};

class GroupedKernel final : public runtime::Kernel {
 public:
  GroupedKernel(ir::FusedProduct product, const CodeGenerator& generator, int threads)
      : product_(std::move(product)),
        inputs_(product_.b[0].layout.shape.back()),
        outputs_(product_.b[0].layout.shape[1]),
        is_depthwise_(is_depthwise(product_.b[0].layout.shape)),
        bytes_(bytes_of(product_.dtype)),
        threads_(runtime::threads_for(ir::operation_count(product_) / 8, threads)),
        tasks_(product_, generator.vector_bytes(), threads_),
        patch_width_(x_.reach(tasks_.columns)),
        patches_(product_, generator, threads_, worker_),
        side_(weights_side(product_)),
        multiplier_(generator, {is_depthwise_ ? BlockKind::Depthwise : BlockKind::Outer,
                                product_.dtype, side_.stored}),
        weights_(side_, multiplier_.strip(), generator, 1),
        epilogue_(product_.epilogue, product_.shape, {std::ssize(product_.shape) - 1, 1},
                  generator) {
    // A group's weights then serve all the lines while they are near, and its blocks are full. The
    // sums for the padding between the lines are dropped.
    if (!is_depthwise_ && x_.step == 1 && y_.step == 1 && 3 * patch_width_ <= 4 * tasks_.columns)
      lines_together_ = tasks_.lines;
    for (std::int64_t y = 0; y < y_.window; ++y) {
      for (std::int64_t x = 0; x < (is_depthwise_ ? 1 : x_.window); ++x)
        run_offsets_.push_back((y * y_.dilation * patch_width_ + x * x_.dilation) *
                               tasks_.pixel_pitch);
    }
    patch_ = worker_.reserve(y_.reach(tasks_.lines) * patch_width_ * tasks_.pixel_pitch);
    sums_ = worker_.reserve(pixels_in(lines_together_, tasks_.columns) * tasks_.sum_pitch);
    epilogue_scratch_ = worker_.reserve(epilogue_.scratch_bytes());
    whole_.reserve(threads_ * worker_.bytes());
    own_room_ = whole_.reserve(weights_.bytes());
    feeder_room_ = whole_.reserve(product_.feeder ? patches_.weights()->bytes() : 0);
  }

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    const auto own = weights_.kept_or_in(scratch.data() + own_room_, buffers);
    const auto fed = product_.feeder
                         ? patches_.weights()->kept_or_in(scratch.data() + feeder_room_, buffers)
                         : nullptr;
    runtime::parallel_for_each(tasks_.count(), threads_, [&](std::int64_t task, int worker) {
      run_task(buffers, own.get(), fed.get(), task, scratch.data() + worker * worker_.bytes());
    });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return whole_.bytes(); }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return weights_.is_only_reader(product_, buffer) ||
           (product_.feeder && patches_.weights()->is_only_reader(product_, buffer));
  }
  [[nodiscard]] std::string implementation() const override {
    return cat(is_depthwise_ ? "depthwise" : "grouped", " blocks of ", multiplier_.block_size(),
               " over tiles of ", tasks_.lines, " x ", tasks_.columns, " x ",
               tasks_.groups * outputs_,
               side_.stored != product_.dtype ? cat(", weights packed as ", side_.stored) : "",
               product_.feeder ? ", each fed by the convolution before it, " : ", ",
               describe_team(threads_));
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return patches_.code(form) + multiplier_.code(form) + epilogue_.code(form);
  }

 private:
  // From the first result of these lines to the last.
  [[nodiscard]] std::int64_t pixels_in(std::int64_t lines, std::int64_t columns) const {
    return (lines - 1) * patch_width_ + columns;
  }

  void multiply(const std::byte* corner, std::int64_t pixels, const std::byte* pack, Range groups,
                Sums sums) const {
    LeftRows windows{corner,
                     x_.step * tasks_.pixel_pitch,
                     is_depthwise_ ? x_.dilation * tasks_.pixel_pitch : bytes_,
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

  void run_task(Buffers buffers, const std::byte* pack, const std::byte* feeder_pack,
                std::int64_t task, std::byte* scratch) const {
    const auto take = [&](std::int64_t extent, std::int64_t size) {
      const std::int64_t parts = ir::ceil_div(extent, size);
      return part_of(extent, size, std::exchange(task, task / parts) % parts);
    };
    const Range groups = take(tasks_.all_groups, tasks_.groups);
    const Range columns = take(x_.result, tasks_.columns);
    const Range lines = take(y_.result, tasks_.lines);
    const Patch patch{
        task,
        y_.source(lines),
        x_.source({columns.first, lines_together_ > 1 ? tasks_.columns : columns.count}),
        {groups.first * inputs_, groups.count * inputs_},
        {scratch + patch_, tasks_.pixel_pitch},
        patch_width_ * tasks_.pixel_pitch};
    patches_.fill(buffers, feeder_pack, patch, scratch);
    const Sums sums{scratch + sums_, tasks_.sum_pitch};
    for (std::int64_t done = 0; done < lines.count; done += lines_together_) {
      const std::int64_t count = std::min(lines_together_, lines.count - done);
      multiply(patch.pixels.data + done * y_.step * patch.line_pitch,
               pixels_in(count, columns.count), pack, groups, sums);
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t pixel =
            (patch.image * y_.result + lines.first + done + i) * x_.result + columns.first;
        epilogue_.run(buffers, {pixel, columns.count},
                      {groups.first * outputs_, groups.count * outputs_},
                      {sums.from(i * patch_width_)}, scratch + epilogue_scratch_);
      }
    }
  }

  ir::FusedProduct product_;
  std::int64_t inputs_;  // The channels of one group; likewise `outputs_`.
  std::int64_t outputs_;
  bool is_depthwise_;
  std::int64_t bytes_;
  int threads_;
  Tasks tasks_;
  const SpaceAxis& y_ = tasks_.y;
  const SpaceAxis& x_ = tasks_.x;
  std::int64_t patch_width_;
  ScratchLayout worker_, whole_;
  Patches patches_;
  Side side_;
  Multiplier multiplier_;
  PackedWeights weights_;
  TileProgram epilogue_;
  std::int64_t lines_together_ = 1;
  std::vector<std::int64_t> run_offsets_;
  std::size_t patch_ = 0, sums_ = 0, epilogue_scratch_ = 0;  // In a worker's scratch.
  std::size_t own_room_ = 0, feeder_room_ = 0;  // For weights that are not kept packed.
};

// Nothing unless each pixel of its result is one short sum over the same pixel of its input. It
// goes a line at a time, so that must fill a block.
std::optional<double> feeder_cost(const ir::FusedProduct& product, int vector_bytes) {
  const ProductForm form(*product.feeder);
  if (!is_depthwise(product.b[0].layout.shape) || form.has_windows || form.matrices > 1 ||
      form.depth() > kDeepestSum || SpaceAxis::last(product).input < kTallestBlock)
    return std::nullopt;
  return product_cost(form, vector_bytes) * Tasks(product, vector_bytes, 1).overlap();
}

}  // namespace

std::optional<double> grouped_cost(const ir::FusedProduct& product, int vector_bytes) {
  constexpr double kDepthwiseMultiplyAdd = 0.2, kNarrowMultiplyAdd = 0.32, kLine = 1500;
  const Shape& weights = product.b[0].layout.shape;
  if (!product.convolution || product.convolution->rank() > 2 || weights[0] == 1)
    return std::nullopt;
  const std::int64_t depth = ir::element_count(weights) / weights[0] / weights[1];
  // Without a window, the input is as good in place.
  if (!is_depthwise(weights) && (depth > kDeepestSum || depth == weights.back()))
    return std::nullopt;
  const SpaceAxis y = SpaceAxis::first(product), x = SpaceAxis::last(product);
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  if (real(y.reach(1)) * real(x.reach(std::min(kMostColumns, x.result))) * 8 *
          real(std::max<std::int64_t>(vector_bytes, weights.back())) >
      kLargestPatch)
    return std::nullopt;
  const std::optional<double> feeding = product.feeder ? feeder_cost(product, vector_bytes) : 0;
  if (!feeding) return std::nullopt;
  const std::int64_t lanes = vector_bytes / bytes_of(product.dtype);
  const std::int64_t pixels = ir::element_count(product.shape) / product.shape.back();
  const double each_tap =
      is_depthwise(weights)
          ? kDepthwiseMultiplyAdd * real(ir::round_up(weights[0], lanes))
          : kNarrowMultiplyAdd * real(weights[0] * ir::round_up(weights[1], lanes));
  return *feeding + each_tap * real(pixels) * real(depth) + kLine * real(pixels / x.result) +
         (is_plain_store(product.epilogue, product.shape) ? 0
                                                          : ir::operation_count(product.epilogue));
}

KernelPtr make_grouped_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                              int threads) {
  return std::make_unique<GroupedKernel>(std::move(product), generator, threads);
}

}  // namespace lazuli::cpu
