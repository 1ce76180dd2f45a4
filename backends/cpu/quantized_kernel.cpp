// Runs a matmul or a convolution on the integers of its quantised operands.
//
//   for each tile of columns:          its strips stay in the second-level cache
//     for each piece of rows:          a task, for any thread
//       for each few rows, and each strip: one call of a block, along the whole depth
//       the epilogue, on that piece
#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/packed_weights.hpp"
#include "backends/cpu/quantized_strips.hpp"
#include "backends/cpu/windows.hpp"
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

class QuantizedKernel final : public runtime::Kernel {
 public:
  QuantizedKernel(ir::FusedProduct product, const CodeGenerator& generator, int threads)
      : product_(std::move(product)),
        generator_(generator),
        form_(QuantizedForm::of(product_, generator.vector_bytes(), generator.sums_bytes())),
        shape_(form_->shape()),
        epilogue_(product_.epilogue, product_.shape, shape_.column_axes, generator) {
    for (const QuantizedFactor& factor : form_->b) {
      parts_.push_back({QuantizedStrips(*form_, factor.values, QuantizedStrips::Part::Values)});
      for (const Field* field : {&factor.scale, &factor.zero}) {
        // The block takes a zero point that all columns share as a number.
        const bool is_read =
            field == &factor.scale ? field->exists() : form_->block.zero_dtype != DType::Unknown;
        parts_.emplace_back();
        if (is_read)
          parts_.back().strips.emplace(*form_, *field, QuantizedStrips::Part::Parameters);
      }
    }
    for (const Part& part : parts_) {
      const int buffer = part.strips && part.strips->is_worth_keeping()
                             ? part.strips->field().buffer
                             : ir::kNoBuffer;
      if (buffer != ir::kNoBuffer && has_one_view(product_, buffer)) only_packed_.push_back(buffer);
    }
    choose_tiles(threads);
    compile_blocks();
    lay_out_scratch();
  }

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    Inputs inputs{buffers};
    for (const Part& part : parts_)
      inputs.kept.push_back(part.strips ? part.strips->kept(buffers, threads_) : nullptr);
    was_kept_.store(inputs.kept[0] != nullptr, std::memory_order_relaxed);
    inputs.a_zero = form_->a.zero.first_integer(buffers);
    for (std::size_t i = 0; i < form_->b.size(); ++i) {
      const bool is_shared = form_->block.zero_dtype == DType::Unknown;
      inputs.b_zeros.push_back(parts_[i * kParts].strips->shift() +
                               (is_shared ? form_->b[i].zero.first_integer(buffers) : 0));
      inputs.needs_row_sums = inputs.needs_row_sums || !is_shared || inputs.b_zeros.back() != 0;
    }
    const auto own = [&](int worker) { return scratch.data() + worker * worker_.bytes(); };
    for (int worker = 0; worker < threads_; ++worker) held(own(worker)) = {};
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
               block.a_dtype, " and ", block.has_halves ? 4 : 8, "-bit weights",
               block.has_groups ? cat(" in groups of ", form_->run) : "",
               block.a_dtype != DType::Float32 && generator_.sums_bytes() ? ", with VNNI" : "",
               ", over tiles of ", piece_rows_, " x ", tile_strips_ * form_->strip,
               ", the right operand packed ", was_kept_ ? "once, " : "by tiles, ",
               describe_team(threads_));
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return generator_.print_quantized_block(blocks_[0].size, form) + epilogue_.code(form);
  }

 private:
  // The values, the scales and the zero points of each right factor, in that order.
  static constexpr std::size_t kParts = 3;
  struct Part {
    std::optional<QuantizedStrips> strips = std::nullopt;
    std::size_t room = 0;  // In a worker's scratch, for a tile of a part that is not kept.
  };
  template <class T>
  using ForEachPart = detail::SmallVector<T, 2 * kParts>;

  struct Block {
    QuantizedBlock size;
    std::shared_ptr<const Code> code;
    QuantizedFunction function;
  };

  struct Inputs {
    Buffers buffers;
    ForEachPart<std::shared_ptr<const runtime::Storage>> kept = {};
    std::int32_t a_zero = 0;
    detail::SmallVector<std::int32_t, 2> b_zeros = {};
    bool needs_row_sums = false;
  };

  // What a worker's scratch has from its last task.
  struct Held {
    std::int64_t first_strip = -1;
    std::int64_t terms_row = -1;
    std::int64_t terms_height = 0;
  };

  struct Tile {
    std::int64_t strips = 0;
    ForEachPart<const std::byte*> starts = {};
    // How far each call of a tall block has got in fetching the next tile.
    std::int64_t fetched = 0;
  };

  void choose_tiles(int threads) {
    const std::int64_t rows = shape_.rows(), rights = std::ssize(form_->b);
    const std::int64_t strips = ir::ceil_div(shape_.columns(), form_->strip);
    const std::int64_t strip_bytes = rights * parts_[0].strips->strip_bytes();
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
    const std::int64_t tallest =
        epilogue_.transposes() ? kTransposedRows : kPieceElements / (tile_strips_ * form_->strip);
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
    held_ = worker_.reserve(sizeof(Held));
    pitch_ = padded_row_bytes(tile_strips_ * form_->strip, product_.dtype);
    spacing_ = (piece_rows_ + 1) * pitch_;  // A block may write one row more than it is given.
    sums_ = worker_.reserve(form_->b.size() * spacing_);
    terms_ = worker_.reserve(kTallestBlock * form_->groups() * sizeof(RowTerm));
    epilogue_scratch_ = worker_.reserve(epilogue_.scratch_bytes());
    for (Part& part : parts_) {
      if (part.strips) part.room = worker_.reserve(tile_strips_ * part.strips->strip_bytes());
    }
    if (shape_.has_windows) windows_.emplace(shape_, shape_.depth(), worker_);
    const std::int64_t element_bytes = bytes_of(form_->block.a_dtype);
    for (std::int64_t k = 0; k < shape_.depth(); k += form_->run) {
      adjacent_runs_.push_back(k * element_bytes);
      if (const Field& scale = form_->a.scale; scale.exists())
        scale_positions_.push_back(scale.depth.position(k));
    }
  }

  [[nodiscard]] Held& held(std::byte* scratch) const {
    return *reinterpret_cast<Held*>(scratch + held_);
  }

  // Packs those of its parts that are not kept, unless the worker has them already.
  Tile find_tile(const Inputs& inputs, std::int64_t matrix, Range strips,
                 std::byte* scratch) const {
    const Side& side = shape_.rights[0];
    strips.first +=
        (product_.convolution ? ir::Size(matrix) : side.matrix_numbers.position(matrix)) *
        ir::ceil_div(side.lines, form_->strip);
    const bool is_new = std::exchange(held(scratch).first_strip, strips.first) != strips.first;
    Tile tile{strips.count};
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const auto& [part, room] = parts_[i];
      if (part && !inputs.kept[i] && is_new)
        part->pack(part->field().data(inputs.buffers), strips, scratch + room);
      tile.starts.push_back(part && inputs.kept[i]
                                ? inputs.kept[i]->data() + strips.first * part->strip_bytes()
                                : scratch + room);
    }
    return tile;
  }

  // The first few of these rows, and how many those are.
  std::pair<LeftRows, std::int64_t> find_rows(const Inputs& inputs, std::int64_t matrix, Range rows,
                                              std::byte* scratch) const {
    const Side& side = shape_.left;
    const std::int64_t bytes = bytes_of(side.stored);
    if (!windows_) {
      return {{inputs.buffers[side.buffer].data +
                   (side.matrices.position(matrix) + rows.first * side.line_stride) * bytes,
               side.line_stride * bytes, bytes, form_->run, shape_.depth() / form_->run,
               adjacent_runs_.data()},
              rows.count};
    }
    auto found = windows_->get(inputs.buffers, matrix, rows, {0, shape_.depth()}, scratch,
                               static_cast<std::byte>(inputs.a_zero));
    if (LeftRows& left = found.first; left.depth != form_->run)
      left = {left.data,  left.row_stride,         bytes,
              form_->run, left.depth / form_->run, adjacent_runs_.data()};
    return found;
  }

  void write_terms(const Inputs& inputs, const LeftRows& a, std::int64_t line,
                   RowTerm* terms) const {
    const std::int64_t groups = form_->groups(), runs = a.runs / groups;
    const Field& scale = form_->a.scale;
    const std::int64_t first =
        scale.varies_by_line() ? scale.lines.position(line) : scale.lines.offset;
    for (std::int64_t group = 0; group < groups; ++group) {
      RowTerm& term = terms[group] = {};
      if (scale.exists()) {
        const std::int64_t place = first + scale_positions_[group];
        const std::byte* data = scale.data(inputs.buffers);
        if (scale.dtype == DType::Float32) {
          std::memcpy(&term.scale, data + place * sizeof(float), sizeof(float));
        } else {
          ir::convert_elements(data + place * bytes_of(scale.dtype), scale.dtype, &term.scale,
                               DType::Float32, 1);
        }
      }
      if (!inputs.needs_row_sums) continue;
      auto shortfall = static_cast<std::uint32_t>(inputs.a_zero * runs * a.depth);
      for (std::int64_t run = group * runs; run < (group + 1) * runs; ++run)
        shortfall -=
            sum_of_bytes(a.data + a.run_offsets[run], a.depth, form_->block.a_dtype == DType::Int8);
      term.shortfall = static_cast<std::int32_t>(shortfall);
    }
  }

  // Gives the call the terms of its rows, of which the first has this number among all.
  void find_terms(const Inputs& inputs, const LeftRows& a, std::int64_t matrix, std::int64_t row,
                  QuantizedCall& call, std::byte* scratch) const {
    if (form_->block.a_dtype == DType::Float32) return;
    auto* terms = reinterpret_cast<RowTerm*>(scratch + terms_);
    const bool differ = inputs.needs_row_sums || form_->a.scale.varies_by_line();
    call.terms = terms;
    call.terms_row_stride = differ ? call.groups * static_cast<std::int64_t>(sizeof(RowTerm)) : 0;
    const std::int64_t number = differ ? matrix * shape_.rows() + row : 0;
    const std::int64_t height = differ ? call.rows : 1;
    Held& before = held(scratch);
    if (before.terms_row == number && before.terms_height == height) return;
    before = {before.first_strip, number, height};
    const std::int64_t line = shape_.left.matrix_numbers.position(matrix) * shape_.rows() + row;
    for (std::int64_t i = 0; i < height; ++i)
      write_terms(inputs, a.from(i), line + i, terms + i * call.groups);
  }

  // One block passes along all the strips, so that its rows stay in the first-level cache.
  void pass_along(const Inputs& inputs, QuantizedCall& call, Tile& tile, const Tiles& sums) const {
    const Block& block = blocks_[(blocks_[0].size.rows - call.rows) / 2];
    const std::int64_t strip_bytes = parts_[0].strips->strip_bytes();
    const std::int64_t step_bytes = form_->strip * kLaneBytes;
    // Few rows stream through the weights. Many fetch a share of the next tile each.
    const bool streams = shape_.rows() <= 2;
    call.ahead_stride =
        streams ? step_bytes : ir::ceil_div(step_bytes, ir::ceil_div(shape_.rows(), kTallestBlock));
    for (std::size_t right = 0; right < form_->b.size(); ++right) {
      const auto start = [&](std::size_t part, std::int64_t strip) {
        const std::optional<QuantizedStrips>& strips = parts_[right * kParts + part].strips;
        return strips ? tile.starts[right * kParts + part] + strip * strips->strip_bytes()
                      : nullptr;
      };
      const auto group_stride = [&](std::size_t part) {
        const std::optional<QuantizedStrips>& strips = parts_[right * kParts + part].strips;
        return strips ? strips->group_stride() : 0;
      };
      call.b_zero = inputs.b_zeros[right];
      call.scales_group_stride = group_stride(1);
      call.zeros_group_stride = group_stride(2);
      for (std::int64_t strip = 0; strip < tile.strips; ++strip) {
        call.b = start(0, strip);
        call.scales = start(1, strip);
        call.zeros = start(2, strip);
        call.c = sums[static_cast<std::int64_t>(right)].data + strip * step_bytes;
        call.ahead =
            call.b + (streams ? kStreamBytesAhead : tile.strips * strip_bytes + tile.fetched);
        block.function(&call);
      }
    }
    tile.fetched += strip_bytes * call.rows / shape_.rows();
  }

  void run_task(const Inputs& inputs, std::int64_t task, std::byte* scratch) const {
    const std::int64_t matrix = task / pieces_ / tiles_, across = task / pieces_ % tiles_;
    Range rows = part_of(shape_.rows(), piece_rows_, task % pieces_);
    Range columns = part_of(shape_.columns(), tile_strips_ * form_->strip, across);
    Tile tile =
        find_tile(inputs, matrix,
                  {across * tile_strips_, ir::ceil_div(columns.count, form_->strip)}, scratch);
    tile.fetched = parts_[0].strips->strip_bytes() * rows.first / shape_.rows();
    const Tiles sums{{scratch + sums_, pitch_}, spacing_};
    QuantizedCall call{.groups = form_->groups(), .a_zero = inputs.a_zero, .c_row_stride = pitch_};
    for (std::int64_t row = rows.first; row < rows.end();) {
      auto [left, count] = find_rows(inputs, matrix, {row, rows.end() - row}, scratch);
      call.a_row_stride = left.row_stride;
      call.run_offsets = left.run_offsets;
      call.runs = left.runs;
      call.depth = left.depth;
      for (; count > 0; count -= call.rows, row += call.rows, left = left.from(call.rows)) {
        call.rows = std::min<std::int64_t>(next_height(count), blocks_[0].size.rows);
        call.a = left.data;
        find_terms(inputs, left, matrix, row, call, scratch);
        pass_along(inputs, call, tile, sums.from(row - rows.first));
      }
    }
    std::tie(rows, columns) = shape_.in_result(matrix, rows, columns);
    epilogue_.run(inputs.buffers, rows, columns, sums, scratch + epilogue_scratch_);
  }

  ir::FusedProduct product_;
  const CodeGenerator& generator_;
  std::unique_ptr<const QuantizedForm> form_;
  const ProductForm& shape_;
  TileProgram epilogue_;
  std::vector<Part> parts_;
  ir::Dims only_packed_;       // The buffers that it reads for nothing else.
  std::vector<Block> blocks_;  // From the tallest down.
  std::optional<Windows> windows_;
  std::vector<std::int64_t> adjacent_runs_;    // Their offsets in a row that has no gaps.
  std::vector<std::int64_t> scale_positions_;  // Of the left operand's, for each group.
  int threads_ = 1;
  std::int64_t tile_strips_ = 0;
  std::int64_t tiles_ = 0;  // In one matrix.
  std::int64_t piece_rows_ = 0;
  std::int64_t pieces_ = 0;
  std::int64_t pitch_ = 0;
  std::int64_t spacing_ = 0;
  ScratchLayout worker_;
  std::size_t held_ = 0;  // These four are offsets into a worker's scratch.
  std::size_t sums_ = 0;
  std::size_t terms_ = 0;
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
