// Runs a matmul or a convolution on the integers of its quantised operands.
//
//   for each tile of columns:          its strips stay in the second-level cache
//     for each piece of rows:          a task, for any thread
//       for each few rows, and each strip: one call of a block, along the whole depth
//       the epilogue, on that piece
#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/packed_weights.hpp"
#include "backends/cpu/quantized_rows.hpp"
#include "backends/cpu/quantized_strips.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

constexpr std::int64_t kMostTileColumns = 512;
// A piece has about this many sums, or this many rows if the epilogue transposes.
constexpr std::int64_t kPieceElements = 4096;
constexpr std::int64_t kTransposedRows = 48;
constexpr std::int64_t kPieceMultiple = 12;  // Of the height of every tallest block.
constexpr std::int64_t kTasksForEachThread = 3;
constexpr std::int64_t kStreamBytesAhead = 4096;

double real(std::int64_t count) { return static_cast<double>(count); }

double vector_steps(const QuantizedForm& form) {
  const ProductForm& shape = form.shape();
  return real(shape.matrices * std::ssize(form.b)) * real(shape.rows()) * form.block.width *
         real(ir::ceil_div(shape.columns(), form.strip)) * real(shape.depth()) /
         (form.block.a_dtype == DType::Float32 ? 1 : kLaneBytes);
}

class QuantizedKernel final : public runtime::Kernel {
 public:
  QuantizedKernel(ir::FusedProduct product, const CodeGenerator& generator, int threads)
      : product_(std::move(product)),
        generator_(generator),
        form_(QuantizedForm::of(product_, generator.vector_bytes(), generator.sums_bytes())),
        shape_(form_->shape()),
        rows_(*form_, worker_) {
    for (const QuantizedFactor& factor : form_->b) {
      add_part(factor.values, QuantizedStrips::Part::Values);
      add_part(factor.scale, QuantizedStrips::Part::Parameters);
      add_part(shares_zero() ? Field() : factor.zero, QuantizedStrips::Part::Parameters);
    }
    // Without one, the blocks write the result themselves.
    if (!is_plain_store(product_.epilogue, product_.shape) || shape_.columns() % form_->strip != 0)
      epilogue_.emplace(product_.epilogue, product_.shape, shape_.column_axes, generator);
    choose_tiles(threads);
    compile_blocks();
    lay_out_scratch();
  }

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    Inputs inputs{{buffers, form_->a.zero.first_integer(buffers)}};
    for (const Part& part : parts_)
      inputs.kept.push_back(part.strips ? part.strips->kept(buffers, threads_) : nullptr);
    was_kept_.store(inputs.kept[kValues] != nullptr, std::memory_order_relaxed);
    for (std::size_t i = 0; i < form_->b.size(); ++i) {
      inputs.b_zeros.push_back(parts_[i * kParts].strips->shift() +
                               (shares_zero() ? form_->b[i].zero.first_integer(buffers) : 0));
      inputs.needs_sums = inputs.needs_sums || !shares_zero() || inputs.b_zeros.back() != 0;
    }
    const auto own = [&](int worker) { return scratch.data() + worker * worker_.bytes(); };
    for (int worker = 0; worker < threads_; ++worker) {
      held_strip(own(worker)) = -1;
      rows_.forget(own(worker));
    }
    runtime::parallel_for_each(
        shape_.matrices * tiles_ * pieces_, threads_,
        [&](std::int64_t task, int worker) { run_task(inputs, task, own(worker)); });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return threads_ * worker_.bytes(); }

  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return ir::contains(only_packed_, static_cast<std::int64_t>(buffer));
  }

  [[nodiscard]] std::string implementation() const override {
    const QuantizedBlock& block = form_->block;
    return cat("quantised blocks of ", blocks_[0].size.rows, " x ", form_->strip, " on ",
               form_->a.values.dtype, " and ", block.has_halves ? 4 : 8, "-bit weights",
               block.has_groups ? cat(" in groups of ", form_->run) : "",
               block.a_dtype != DType::Float32 && generator_.sums_bytes() ? ", with VNNI" : "",
               ", over tiles of ", piece_rows_, " x ", tile_strips_ * form_->strip,
               ", the right operand packed ", was_kept_ ? "once, " : "by tiles, ",
               describe_team(threads_));
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return generator_.print_quantized_block(blocks_[0].size, form) +
           (epilogue_ ? epilogue_->code(form) : "");
  }

 private:
  // Each right factor has these parts, in this order.
  static constexpr std::size_t kValues = 0, kScales = 1, kZeros = 2, kParts = 3;
  struct Part {
    std::optional<QuantizedStrips> strips = std::nullopt;
    std::int64_t strip_bytes = 0;
    std::int64_t group_stride = 0;
    std::size_t room = 0;  // In a worker's scratch, for a tile of a part that is not kept.
  };
  template <class T>
  using ForEachPart = detail::SmallVector<T, 2 * kParts>;

  struct Block {
    QuantizedBlock size;
    std::shared_ptr<const Code> code;
    QuantizedFunction function;
  };

  struct Inputs : QuantizedRows::Inputs {
    ForEachPart<std::shared_ptr<const runtime::Storage>> kept = {};
    detail::SmallVector<std::int32_t, 2> b_zeros = {};
  };

  struct Tile {
    std::int64_t strips = 0;
    ForEachPart<const std::byte*> starts = {};
  };

  // The block takes such a zero point as a number.
  [[nodiscard]] bool shares_zero() const { return form_->block.zero_dtype == DType::Unknown; }

  void add_part(const Field& field, QuantizedStrips::Part kind) {
    Part& part = parts_.emplace_back();
    if (!field.exists()) return;
    const QuantizedStrips& strips = part.strips.emplace(*form_, field, kind);
    part.strip_bytes = strips.strip_bytes();
    part.group_stride = strips.group_stride();
    if (strips.is_worth_keeping() && has_one_view(product_, field.buffer))
      only_packed_.push_back(field.buffer);
  }

  void choose_tiles(int threads) {
    const std::int64_t rows = shape_.rows(), rights = std::ssize(form_->b);
    const std::int64_t strips = ir::ceil_div(shape_.columns(), form_->strip);
    const std::int64_t strip_bytes = rights * parts_[kValues].strip_bytes;
    // With few rows the blocks wait for memory, of which a core fetches about 6 bytes in a cycle.
    threads_ = runtime::threads_for(
        std::max(vector_steps(*form_) / 2, real(shape_.matrices * strips * strip_bytes) / 6),
        threads);
    const std::int64_t wanted =
        threads_ > 1 ? ir::ceil_div(kTasksForEachThread * threads_, shape_.matrices) : 1;
    const std::int64_t most =
        std::min({core_cache_bytes() / 4 / strip_bytes, kMostTileColumns / form_->strip,
                  strips / ir::ceil_div(wanted, ir::ceil_div(rows, kPieceMultiple))});
    tile_strips_ = even_share(strips, most, 1);
    tiles_ = ir::ceil_div(strips, tile_strips_);
    const std::int64_t tallest = epilogue_ && epilogue_->transposes()
                                     ? kTransposedRows
                                     : kPieceElements / (tile_strips_ * form_->strip);
    piece_rows_ = std::min(
        rows,
        even_share(rows, std::min(tallest, rows / ir::ceil_div(wanted, tiles_)), kPieceMultiple));
    pieces_ = ir::ceil_div(rows, piece_rows_);
  }

  // Each takes a few milliseconds, so only every other height has one.
  void compile_blocks() {
    QuantizedBlock size = form_->block;
    for (size.rows = shape_.rows() == 1 ? 1 : size.rows; size.rows > 0; size.rows -= 2) {
      const std::shared_ptr<const Code> code = generator_.compile_quantized_block(size);
      blocks_.push_back({size, code, code->function<QuantizedFunction>(0)});
    }
  }

  void lay_out_scratch() {
    held_ = worker_.reserve(sizeof(std::int64_t));
    for (Part& part : parts_) part.room = worker_.reserve(tile_strips_ * part.strip_bytes);
    if (!epilogue_) return;
    pitch_ = padded_row_bytes(tile_strips_ * form_->strip, product_.dtype);
    sums_ = worker_.reserve(form_->b.size() * piece_rows_ * pitch_);
    epilogue_scratch_ = worker_.reserve(epilogue_->scratch_bytes());
  }

  // The first strip of the tile that the worker has last packed.
  [[nodiscard]] std::int64_t& held_strip(std::byte* scratch) const {
    return *reinterpret_cast<std::int64_t*>(scratch + held_);
  }

  // Packs those of its parts that are not kept, unless the worker has them already.
  Tile find_tile(const Inputs& inputs, std::int64_t matrix, Range strips,
                 std::byte* scratch) const {
    const Side& side = shape_.rights[0];
    strips.first +=
        (product_.convolution ? ir::Size(matrix) : side.matrix_numbers.position(matrix)) *
        ir::ceil_div(side.lines, form_->strip);
    const bool is_new = std::exchange(held_strip(scratch), strips.first) != strips.first;
    Tile tile{strips.count};
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const Part& part = parts_[i];
      if (part.strips && !inputs.kept[i] && is_new)
        part.strips->pack(part.strips->field().data(inputs.buffers), strips, scratch + part.room);
      tile.starts.push_back(inputs.kept[i]
                                ? inputs.kept[i]->data() + strips.first * part.strip_bytes
                                : scratch + part.room);
    }
    return tile;
  }

  // One block passes along all the strips, so that its rows stay in the first-level cache.
  void pass_along(const Inputs& inputs, QuantizedCall& call, const Tile& tile, const Tiles& sums,
                  std::int64_t distance_ahead) const {
    const QuantizedFunction block = blocks_[(blocks_[0].size.rows - call.rows) / 2].function;
    for (std::size_t right = 0; right < form_->b.size(); ++right) {
      const Part* part = &parts_[right * kParts];
      const std::byte* const* start = &tile.starts[right * kParts];
      call.b_zero = inputs.b_zeros[right];
      call.scales_group_stride = part[kScales].group_stride;
      call.zeros_group_stride = part[kZeros].group_stride;
      call.c = sums[static_cast<std::int64_t>(right)].data;
      for (std::int64_t strip = 0; strip < tile.strips;
           ++strip, call.c += form_->strip * kLaneBytes) {
        call.b = start[kValues] + strip * part[kValues].strip_bytes;
        call.scales = start[kScales] + strip * part[kScales].strip_bytes;
        call.zeros = start[kZeros] + strip * part[kZeros].strip_bytes;
        call.ahead = call.b + distance_ahead;
        block(&call);
      }
    }
  }

  void run_task(const Inputs& inputs, std::int64_t task, std::byte* scratch) const {
    const std::int64_t matrix = task / pieces_ / tiles_, across = task / pieces_ % tiles_;
    const Range rows = part_of(shape_.rows(), piece_rows_, task % pieces_);
    const Range columns = part_of(shape_.columns(), tile_strips_ * form_->strip, across);
    const auto [result_rows, result_columns] = shape_.in_result(matrix, rows, columns);
    const Tile tile =
        find_tile(inputs, matrix,
                  {across * tile_strips_, ir::ceil_div(columns.count, form_->strip)}, scratch);
    const Tiles sums =
        epilogue_ ? Tiles{{scratch + sums_, pitch_}, piece_rows_ * pitch_}
                  : Tiles{{inputs.buffers.back().data, product_.shape.back() * kLaneBytes}}.from(
                        result_rows.first, result_columns.first * kLaneBytes);

    // Few rows stream through the weights. Many fetch a share of the next tile each.
    const bool streams = shape_.rows() <= 2;
    const std::int64_t blocks = ir::ceil_div<std::int64_t>(shape_.rows(), blocks_[0].size.rows);
    const std::int64_t strip_bytes = parts_[kValues].strip_bytes,
                       row_share = strip_bytes / shape_.rows();
    QuantizedCall call{.c_row_stride = sums.first.row_stride,
                       .ahead_stride = ir::ceil_div(form_->strip * kLaneBytes, blocks)};
    for (std::int64_t row = rows.first; row < rows.end();) {
      auto [left, count] = rows_.get(inputs, matrix, {row, rows.end() - row}, scratch);
      for (; count > 0; count -= call.rows, row += call.rows, left = left.from(call.rows)) {
        call.rows = std::min<std::int64_t>(next_height(count), blocks_[0].size.rows);
        rows_.give(call, inputs, left, matrix, row, scratch);
        pass_along(inputs, call, tile, sums.from(row - rows.first),
                   streams ? kStreamBytesAhead : tile.strips * strip_bytes + row * row_share);
      }
    }
    if (epilogue_)
      epilogue_->run(inputs.buffers, result_rows, result_columns, sums,
                     scratch + epilogue_scratch_);
  }

  ir::FusedProduct product_;
  const CodeGenerator& generator_;
  std::unique_ptr<const QuantizedForm> form_;
  const ProductForm& shape_;
  ScratchLayout worker_;
  QuantizedRows rows_;
  std::optional<TileProgram> epilogue_;
  std::vector<Part> parts_;
  ir::Dims only_packed_;       // The buffers that it reads for nothing else.
  std::vector<Block> blocks_;  // From the tallest down.
  int threads_ = 1;
  std::int64_t tile_strips_ = 0;
  std::int64_t tiles_ = 0;  // In one matrix.
  std::int64_t piece_rows_ = 0;
  std::int64_t pieces_ = 0;
  std::int64_t pitch_ = 0;
  std::size_t held_ = 0;  // These three are offsets into a worker's scratch.
  std::size_t sums_ = 0;
  std::size_t epilogue_scratch_ = 0;
  mutable std::atomic<bool> was_kept_{false};  // In the latest run. Only reports read it.
};

}  // namespace

std::optional<double> quantized_cost(const ir::FusedProduct& product,
                                     const CodeGenerator& generator) {
  constexpr double kVectorStep = 3;
  const auto form = QuantizedForm::of(product, generator.vector_bytes(), generator.sums_bytes());
  if (!form) return std::nullopt;
  return kVectorStep * vector_steps(*form) + epilogue_cost(product);
}

KernelPtr make_quantized_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                                int threads) {
  return std::make_unique<QuantizedKernel>(std::move(product), generator, threads);
}

}  // namespace lazuli::cpu
