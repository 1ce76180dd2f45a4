// Runs a 3 x 3 convolution by Winograd's method: as 36 matmuls, of transformed tiles of the input
// and transformed weights, on the same blocks as any other product.
//
// The transformed weights are four times as large as the weights, so they are never kept. Making
// them in the cache is quicker than reading them from memory. Narrow weights are widened on the
// way.
//
// The maps spread a NaN over its tile, and turn an infinity into NaN. So a tile with a result that
// is not finite is computed again, by the definition.
#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/tile_sums.hpp"
#include "backends/cpu/winograd_transforms.hpp"
#include "ir/message.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

constexpr std::int64_t kSide = kWinogradResults;
constexpr std::int64_t kTaps = 9;
constexpr std::int64_t kFloat = sizeof(float);
constexpr auto kLine = static_cast<std::int64_t>(ir::kCacheLineBytes);

// With this many tiles, it pays to transform the weights once for all tasks, if they are this
// small.
constexpr std::int64_t kManyTiles = 40;
constexpr std::int64_t kMostSharedBytes = std::int64_t{10} << 20;

std::int64_t tile_count(const Shape& result) {
  return result[0] * ir::ceil_div(result[1], kSide) * ir::ceil_div(result[2], kSide);
}

// Parts of `size`, except that the last also takes a remainder that is less than a vector.
struct Cut {
  std::int64_t extent = 0;
  std::int64_t size = 0;

  [[nodiscard]] std::int64_t count() const { return (extent - kMaxLanes) / size + 1; }
  [[nodiscard]] std::int64_t largest() const {
    return std::max(std::min(size, extent), (*this)[count() - 1].count);
  }
  [[nodiscard]] Range operator[](std::int64_t number) const {
    return {number * size, number + 1 == count() ? extent - number * size : size};
  }
};

class WinogradKernel final : public runtime::Kernel {
 public:
  WinogradKernel(ir::FusedProduct product, const CodeGenerator& generator, const Machine& machine)
      : product_(std::move(product)),
        form_(product_),
        direct_route_(packed_route(form_, machine)),
        direct_(form_, direct_route_, generator, worker_),
        multiplier_(generator, {BlockKind::Outer, DType::Float32, DType::Float32}),
        epilogue_(product_.epilogue, product_.shape, form_.column_axes, generator),
        transforms_(winograd_transforms(generator.vector_bytes())),
        tiles_(tile_count(product_.shape)),
        across_(ir::ceil_div(product_.shape[2], kSide)),
        threads_(runtime::threads_for(ir::operation_count(product_) / 64, machine.threads)) {
    choose_sizes();
    const auto point_bytes = [](std::int64_t bytes) {
      return ir::round_up(bytes, 2 * kLine) + kLine;
    };
    const DType stored = form_.rights[0].stored;
    const std::int64_t row = weights().strips(nullptr, 0, 0, 0).depth_stride / bytes_of(stored);
    strip_pitch_ = row * kFloat;
    if (stored != DType::Float32) {
      const Shape taps{kTaps, form_.left.run * row};
      widener_.emplace(
          *ir::converted({0, ir::Layout::row_major(taps)}, stored, DType::Float32).program, taps,
          Range{1, 1}, generator);
      widened_ = worker_.reserve(kTaps * kWidenedChannels * strip_pitch_);
      widener_scratch_ = worker_.reserve(widener_->scratch_bytes());
    }
    input_pitch_ = ir::round_up(inputs_.largest() * kFloat, kLine);
    sum_pitch_ = ir::round_up(outputs_.largest() * kFloat, kLine);
    input_point_ = point_bytes(group_ * input_pitch_);
    weight_point_ = point_bytes(inputs_.largest() * strip_pitch_);
    sum_point_ = point_bytes(group_ * sum_pitch_);
    zeros_ = worker_.reserve(input_pitch_);
    spread_inputs_ = worker_.reserve(kWinogradPoints * input_point_);
    spread_weights_ = worker_.reserve(shares_weights_ ? 0 : kWinogradPoints * weight_point_);
    sums_ = worker_.reserve(kWinogradPoints * sum_point_);
    results_ = worker_.reserve(kSide * kSide * kTilesTogether * sum_pitch_);
    epilogue_scratch_ = worker_.reserve(epilogue_.scratch_bytes());
  }

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    std::byte* shared = scratch.data() + threads_ * worker_.bytes();
    const auto kept = weights().kept_or_in(shared + shared_bytes(), buffers);
    const std::byte* pack = kept.get();
    if (shares_weights_) {
      runtime::parallel_for_each(inputs_.count() * strips(), threads_,
                                 [&](std::int64_t part, int worker) {
                                   spread_weights(pack, inputs_[part / strips()], part % strips(),
                                                  shared + part * kWinogradPoints * weight_point_,
                                                  scratch.data() + worker * worker_.bytes());
                                 });
    }
    const ProductInputs inputs{buffers, {pack}};
    const std::int64_t groups = ir::ceil_div(tiles_, group_);
    runtime::parallel_for_each(
        groups * outputs_.count(), threads_, [&](std::int64_t task, int worker) {
          const Range tiles =
              part_of(tiles_, group_, shares_weights_ ? task / outputs_.count() : task % groups);
          const Range outputs = outputs_[shares_weights_ ? task % outputs_.count() : task / groups];
          std::byte* own = scratch.data() + worker * worker_.bytes();
          multiply(inputs, tiles, outputs, shared, own);
          finish(inputs, tiles, outputs, own);
        });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return threads_ * worker_.bytes() + shared_bytes() + weights().bytes();
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return weights().is_only_reader(product_, buffer);
  }
  [[nodiscard]] std::string implementation() const override {
    return cat("Winograd F(4x4, 3x3) in blocks of ", multiplier_.block_size(), " over ", group_,
               " tiles x ", outputs_.size, " channels, ",
               widener_ ? cat("weights packed as ", form_.rights[0].stored, ", ") : "",
               describe_team(threads_));
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return direct_.code(form) + epilogue_.code(form) +
           (widener_ ? multiplier_.code(form) + widener_->code(form) : "");
  }

 private:
  static constexpr std::int64_t kTilesTogether = 4;  // In one call of the epilogue.
  // This many channels of a strip stay in the first-level cache, once they are widened.
  static constexpr std::int64_t kWidenedChannels = 8;

  // The first result of a tile.
  struct Corner {
    std::int64_t image, y, x;
  };

  [[nodiscard]] const PackedWeights& weights() const { return direct_.weights()[0]; }
  [[nodiscard]] std::int64_t strips() const {
    return ir::ceil_div(form_.columns(), multiplier_.strip());
  }
  [[nodiscard]] std::size_t shared_bytes() const {
    return shares_weights_ ? inputs_.count() * strips() * kWinogradPoints * weight_point_ : 0;
  }
  [[nodiscard]] Corner corner_of(std::int64_t tile) const {
    const std::int64_t down = ir::ceil_div(product_.shape[1], kSide);
    return {tile / across_ / down, tile / across_ % down * kSide, tile % across_ * kSide};
  }

  void choose_sizes() {
    const std::int64_t channels = form_.left.run, strip = multiplier_.strip();
    shares_weights_ = tiles_ >= kManyTiles &&
                      kWinogradPoints * channels * form_.columns() * kFloat <= kMostSharedBytes;
    inputs_ = {channels, even_share(channels, shares_weights_ ? 64 : 48, kMaxLanes)};
    outputs_ = {form_.columns(), even_share(form_.columns(), 128, strip)};
    // A task's sums fill half of the cache. One that transforms weights takes more tiles for that
    // work.
    const std::int64_t fitting =
        core_cache_bytes() / 2 / (kWinogradPoints * outputs_.size * kFloat);
    group_ = std::min(
        tiles_, even_share(tiles_, shares_weights_ ? std::clamp<std::int64_t>(fitting, 12, 24) : 36,
                           kTallestBlock));
    while (ir::ceil_div(tiles_, group_) * outputs_.count() < threads_ && outputs_.size > strip)
      outputs_.size = even_share(form_.columns(), outputs_.size / 2, strip);
  }

  void spread_weights(const std::byte* pack, Range channels, std::int64_t strip, std::byte* to,
                      std::byte* scratch) const {
    const Strips from = weights().strips(pack, 0, strip * multiplier_.strip(), channels.first);
    const std::int64_t count = channels.count * strip_pitch_ / kFloat;
    if (!widener_) {
      transforms_.weights(from.data, form_.left.run * strip_pitch_, count, to, weight_point_);
      return;
    }
    const runtime::Buffer narrow{const_cast<std::byte*>(from.data)};  // It is only read.
    const Sums wide{scratch + widened_, kWidenedChannels * strip_pitch_};
    const std::int64_t step = wide.row_stride / kFloat;
    for (std::int64_t first = 0; first < count; first += step) {
      const Range part{first, std::min(step, count - first)};
      widener_->run({&narrow, 1}, {0, kTaps}, part, {wide}, scratch + widener_scratch_);
      transforms_.weights(wide.data, wide.row_stride, part.count, to + first * kFloat,
                          weight_point_);
    }
  }

  void spread_inputs(Buffers buffers, Range tiles, Range channels, std::byte* scratch) const {
    const ir::Layout& input = product_.a.layout;
    const std::int64_t height = input.shape[1], width = input.shape[2],
                       pixel_bytes = input.shape[3] * kFloat;
    const std::byte* start =
        buffers[product_.a.buffer].data + (input.offset + channels.first) * kFloat;
    for (std::int64_t i = 0; i < tiles.count; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      WinogradTransforms::Pixels pixels;
      for (std::int64_t row = 0; row < kWinogradInputs; ++row) {
        const std::int64_t y = corner.y + row - product_.convolution->before[0];
        for (std::int64_t column = 0; column < kWinogradInputs; ++column) {
          const std::int64_t x = corner.x + column - product_.convolution->before[1];
          pixels[row * kWinogradInputs + column] =
              y < 0 || y >= height || x < 0 || x >= width
                  ? scratch + zeros_
                  : start + ((corner.image * height + y) * width + x) * pixel_bytes;
        }
      }
      transforms_.inputs(pixels, channels.count, scratch + spread_inputs_ + i * input_pitch_,
                         input_point_);
    }
  }

  void multiply(const ProductInputs& inputs, Range tiles, Range outputs, const std::byte* shared,
                std::byte* scratch) const {
    const std::int64_t width = multiplier_.strip();
    std::memset(scratch + zeros_, 0, input_pitch_);
    for (std::int64_t slab = 0; slab < inputs_.count(); ++slab) {
      const Range channels = inputs_[slab];
      spread_inputs(inputs.buffers, tiles, channels, scratch);
      for (std::int64_t column = 0; column < outputs.count; column += width) {
        const std::int64_t strip = (outputs.first + column) / width;
        const std::byte* points =
            shares_weights_ ? shared + (slab * strips() + strip) * kWinogradPoints * weight_point_
                            : scratch + spread_weights_;
        if (!shares_weights_)
          spread_weights(inputs.packs[0], channels, strip, scratch + spread_weights_, scratch);
        const bool is_last = column + width >= outputs.count;
        const Strips next =
            weights().strips(inputs.packs[0], 0, outputs.first + (is_last ? 0 : column + width),
                             is_last ? channels.end() : channels.first);
        for (std::int64_t point = 0; point < kWinogradPoints; ++point) {
          const Strips right{points + point * weight_point_, 0, kFloat, strip_pitch_};
          // Meanwhile it fetches the next point, or else a quarter of one tap of the next slab.
          const Lookahead ahead =
              shares_weights_
                  ? Lookahead(right, right.data + weight_point_, strip_pitch_, tiles.count)
                  : Lookahead(right,
                              next.from(0, point / 4 * form_.left.run).data +
                                  point % 4 * channels.count * next.depth_stride / 4,
                              next.depth_stride / 4, tiles.count);
          multiplier_.multiply({scratch + spread_inputs_ + point * input_point_, input_pitch_,
                                kFloat, channels.count},
                               tiles.count, right, std::min(width, outputs.count - column),
                               {scratch + sums_ + point * sum_point_ + column * kFloat, sum_pitch_},
                               slab > 0, ahead);
        }
      }
    }
  }

  // Tiles that lie side by side give longer rows to the epilogue.
  void finish(const ProductInputs& inputs, Range tiles, Range outputs, std::byte* scratch) const {
    const std::int64_t height = product_.shape[1], width = product_.shape[2];
    const std::int64_t line_pitch = kSide * kTilesTogether * sum_pitch_;
    for (std::int64_t done = 0; done < tiles.count;) {
      const Corner corner = corner_of(tiles.first + done);
      const std::int64_t count =
          std::min({kTilesTogether, tiles.count - done, across_ - corner.x / kSide});
      const std::int64_t rows = std::min(kSide, height - corner.y),
                         pixels = std::min(count * kSide, width - corner.x);
      const auto pixel_at = [&](std::int64_t row) {
        return (corner.image * height + corner.y + row) * width + corner.x;
      };
      const auto line = [&](std::int64_t row) {
        return Sums{scratch + results_ + row * line_pitch, sum_pitch_};
      };
      for (std::int64_t i = 0; i < count; ++i, ++done) {
        if (transforms_.results(scratch + sums_ + done * sum_pitch_, sum_point_, outputs.count,
                                line(0).from(i * kSide).data, line_pitch, sum_pitch_)) {
          continue;
        }
        for (std::int64_t row = 0; row < rows; ++row) {
          const Range again{pixel_at(row) + i * kSide, std::min(kSide, pixels - i * kSide)};
          direct_.sum(inputs, {0, again, outputs, {0, direct_route_.slabs.count()}},
                      {line(row).from(i * kSide)}, scratch);
        }
      }
      for (std::int64_t row = 0; row < rows; ++row)
        epilogue_.run(inputs.buffers, {pixel_at(row), pixels}, outputs, {line(row)},
                      scratch + epilogue_scratch_);
    }
  }

  ir::FusedProduct product_;
  ProductForm form_;
  Route direct_route_;
  ScratchLayout worker_;
  TileSums direct_;
  Multiplier multiplier_;
  TileProgram epilogue_;
  std::optional<TileProgram> widener_;  // Converts the nine taps of a strip of narrow weights.
  WinogradTransforms transforms_;
  std::int64_t tiles_;
  std::int64_t across_;
  int threads_;

  // A task is a group of tiles, and a part of the outputs. It takes the inputs a part at a time.
  std::int64_t group_ = 0;
  Cut outputs_;
  Cut inputs_;
  bool shares_weights_ = false;  // They are transformed once for all tasks.

  // In bytes: from row to row of a matrix, and from one point's matrix to the next.
  std::int64_t strip_pitch_ = 0, input_pitch_ = 0, sum_pitch_ = 0;
  std::int64_t weight_point_ = 0, input_point_ = 0, sum_point_ = 0;
  // Offsets into a worker's scratch.
  std::size_t zeros_ = 0, spread_inputs_ = 0, spread_weights_ = 0, sums_ = 0, results_ = 0,
              epilogue_scratch_ = 0, widened_ = 0, widener_scratch_ = 0;
};

}  // namespace

std::optional<double> winograd_cost(const ir::FusedProduct& product, int vector_bytes,
                                    const ir::Thresholds& thresholds) {
  if (!product.convolution || product.dtype != DType::Float32) return std::nullopt;
  const Shape& weights = product.b[0].layout.shape;
  const std::int64_t outputs = weights[1], inputs = weights.back();
  if (weights != Shape{1, outputs, 3, 3, inputs} || product.convolution->step != ir::Dims{1, 1} ||
      product.convolution->dilation != ir::Dims{1, 1} ||
      std::min(inputs, outputs) < std::max<std::int64_t>(thresholds.winograd_channels, kMaxLanes) ||
      tile_count(product.shape) < thresholds.winograd_tiles) {
    return std::nullopt;
  }
  // Transforming a weight costs as much as a few more tiles, and a tile as some more channels.
  constexpr double kMultiplyAdd = 0.22, kMoreTiles = 4, kMoreChannels = 8;
  const auto padded = static_cast<double>(ir::round_up(outputs, vector_bytes / kFloat));
  return kMultiplyAdd * kWinogradPoints *
             (static_cast<double>(tile_count(product.shape)) + kMoreTiles) *
             (static_cast<double>(inputs) + kMoreChannels) * (padded + kMoreChannels) +
         (is_plain_store(product.epilogue, product.shape) ? 0
                                                          : ir::operation_count(product.epilogue));
}

KernelPtr make_winograd_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                               const Machine& machine) {
  return std::make_unique<WinogradKernel>(std::move(product), generator, machine);
}

}  // namespace lazuli::cpu
