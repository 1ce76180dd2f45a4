#include "backends/cpu/tile_program.hpp"

#include <algorithm>
#include <bit>

#include "backends/cpu/copy_tile.hpp"
#include "ir/fused_product.hpp"
#include "ir/loop_axes.hpp"

namespace lazuli::cpu {
namespace {

using Space = OperandSource::Space;

constexpr std::size_t kRowAxis = 0;
constexpr std::size_t kColumnAxis = 1;
// Elements that several passes read should stay in the first-level cache, as a transposed copy
// should.
constexpr std::int64_t kMultiPassElements = 3072;
constexpr std::int64_t kTransposedRows = 64;
constexpr std::int64_t kTransposedColumns = 64;

void fill(std::byte* to, std::int64_t count, std::int64_t bytes, ir::Bits bits) {
  switch (bytes) {
    case 1: std::fill_n(reinterpret_cast<std::uint8_t*>(to), count, bits); break;
    case 2: std::fill_n(reinterpret_cast<std::uint16_t*>(to), count, bits); break;
    case 4: std::fill_n(reinterpret_cast<std::uint32_t*>(to), count, bits); break;
    default: std::fill_n(reinterpret_cast<std::uint64_t*>(to), count, bits); break;
  }
}

ir::Dims axes_among(const ir::LoopProgram& program, const Shape& shape, Range origins,
                    bool inside) {
  ir::Dims axes;
  std::int64_t axis = 0;
  for (const std::int64_t origin : ir::axis_origins(program, shape)) {
    if ((origin >= origins.first && origin < origins.end()) == inside) axes.push_back(axis);
    ++axis;
  }
  return axes;
}

}  // namespace

TileProgram::Direction::Direction(const ir::LoopProgram& program, const ir::Dims& axes)
    : strides(program.accesses.size(), 0) {
  if (axes.empty()) return;
  for (std::size_t i = 0; i < strides.size(); ++i)
    strides[i] = program.accesses[i].strides[axes.back()];
  const auto continues = [&](std::int64_t axis) {
    return std::ranges::equal(
        program.accesses, strides, [&](const ir::Access& access, std::int64_t stride) {
          return ir::is_tile(access) || access.strides[axis] == stride * extent;
        });
  };
  ir::Dims rest = axes;
  for (; !rest.empty() && continues(rest.back()); rest.pop_back())
    extent *= program.axes[rest.back()].extent;
  if (rest.empty()) return;
  for (const ir::Access& access : program.accesses)
    outer.push_back({0, ir::permuted(program.extents(), rest), ir::permuted(access.strides, rest)});
}

Range TileProgram::Direction::piece(Range range, std::int64_t first, std::int64_t most) const {
  return {first, std::min(range.end() - first,
                          outer.empty() ? most : std::min(most, extent - first % extent))};
}

TileProgram::TileProgram(const ir::LoopProgram& program, const Shape& shape, Range column_axes,
                         const CodeGenerator& generator)
    : generator_(generator),
      accesses_(program.accesses),
      down_(program, axes_among(program, shape, column_axes, false)),
      across_(program, axes_among(program, shape, column_axes, true)),
      has_lookup_(program.has_lookup()) {
  ir::LoopProgram flat = program;
  flat.axes = {{down_.extent}, {across_.extent, program.has_rows()}};
  for (std::size_t i = 0; i < accesses_.size(); ++i) {
    // A tile's row stride comes with each call.
    flat.accesses[i].strides =
        ir::is_tile(accesses_[i]) ? ir::Dims{1, 1} : ir::Dims{down_.strides[i], across_.strides[i]};
    transposes_ = transposes_ || is_strided(flat.accesses[i], kColumnAxis);
  }
  if (program.has_rows()) {
    most_rows_ = std::max<std::int64_t>(kMultiPassElements / across_.extent, 1);
  } else if (transposes_) {
    most_rows_ = kTransposedRows;
    most_columns_ = kTransposedColumns;
  }
  Tiling tiling{.axes = {{flat.axes[kRowAxis], std::min(most_rows_, down_.extent)},
                         {flat.axes[kColumnAxis], std::min(most_columns_, across_.extent)},
                         {},
                         {}},
                .row_axis = kRowAxis,
                .column_axis = kColumnAxis,
                .task_axis = program.has_rows() ? kRowAxis : kColumnAxis,
                .caches_values = true};
  staging_ = split_into_stages(flat, tiling);
  for (Stage& stage : staging_.stages) stage.can_stream = false;
  code_ = generator.compile_stages(staging_.stages);
  std::size_t most_operands = 0;
  for (std::size_t stage = 0; stage < staging_.stages.size(); ++stage) {
    std::vector<Operand>& operands = operands_.emplace_back();
    for (const OperandSource& source : staging_.layouts[stage].sources)
      operands.push_back(describe(source));
    for (const Accumulation& sum : staging_.stages[stage].accumulations)
      operands[sum.operand].identity = ir::identity(sum.reduction, sum.dtype);
    most_operands = std::max(most_operands, operands.size());
  }
  scratch_bytes_ =
      staging_.scratch_bytes + staging_.state_bytes + most_operands * sizeof(TileOperand);
}

TileProgram::Operand TileProgram::describe(const OperandSource& source) const {
  using enum Operand::Kind;
  const auto bytes = bytes_of(source.dtype);
  if (source.space != Space::Program) {
    const std::size_t start = source.space == Space::Cache ? 0 : staging_.scratch_bytes;
    return {source.space == Space::Accumulator ? Accumulator : Scratch, 0, 0, bytes,
            static_cast<std::int64_t>(start + source.place)};
  }
  const ir::Access& access = accesses_[source.place];
  // Only a prefetch looks ahead. In a tile, it does so by rows.
  if (ir::is_tile(access))
    return {Tile, ir::tile_buffer(access.buffer), source.place, bytes, source.ahead};
  return {source.packed_at                 ? Packed
          : access.buffer == ir::kNoBuffer ? Position
                                           : Buffer,
          access.buffer,
          source.place,
          bytes,
          access.offset + source.ahead,
          0,
          access.lookup_extent,
          access.lookup_stride};
}

void TileProgram::run(Buffers buffers, Range rows, Range columns, const Tiles& tiles,
                      std::byte* scratch) const {
  for (Range down{rows.first, 0}; down.end() < rows.end();) {
    down = down_.piece(rows, down.end(), most_rows_);
    for (Range across{columns.first, 0}; across.end() < columns.end();) {
      across = across_.piece(columns, across.end(), most_columns_);
      for (std::size_t stage = 0; stage < staging_.stages.size(); ++stage) {
        run_stage(stage, buffers, down, across, tiles.from(down.first - rows.first),
                  across.first - columns.first, scratch);
      }
    }
  }
}

// A minor stage has one value for each row, and runs along those.
void TileProgram::repack(const OperandSource& source, bool is_minor, Buffers buffers, Range rows,
                         Range columns, std::byte* scratch) const {
  const std::size_t number = source.place, bytes = itemsize(source.dtype);
  const std::int64_t position = accesses_[number].offset + down_.position(number, rows.first) +
                                across_.position(number, columns.first);
  const StridedTile spread{buffers[accesses_[number].buffer].data + position * bytes,
                           down_.strides[number], (is_minor ? down_ : across_).strides[number]};
  const StridedTile dense{scratch + *source.packed_at, source.row_stride, 1};
  copy_tile(source.is_written ? spread : dense, source.is_written ? dense : spread,
            is_minor || source.row_stride == 0 ? 1 : rows.count,
            is_minor ? rows.count : columns.count, bytes);
}

void TileProgram::run_stage(std::size_t number, Buffers buffers, Range rows, Range columns,
                            const Tiles& tiles, std::int64_t tile_column,
                            std::byte* scratch) const {
  const std::vector<OperandSource>& sources = staging_.layouts[number].sources;
  const bool is_minor = staging_.stages[number].is_minor;
  auto* arguments =
      reinterpret_cast<TileOperand*>(scratch + staging_.scratch_bytes + staging_.state_bytes);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Operand& operand = operands_[number][i];
    TileOperand& argument = arguments[i];
    argument.row_stride = sources[i].row_stride;
    argument.column_stride = sources[i].column_stride;
    const auto position = [&] {
      return operand.offset + down_.position(operand.access, rows.first) +
             across_.position(operand.access, columns.first);
    };
    switch (operand.kind) {
      using enum Operand::Kind;
      case Buffer:
        argument.data = buffers[operand.number].data + position() * operand.bytes;
        argument.lookup_extent = operand.lookup_extent;
        argument.lookup_stride = operand.lookup_stride;
        break;
      case Position: argument.position = position(); break;
      case Tile:
        argument.data =
            tiles[operand.number].from(operand.offset, tile_column * operand.bytes).data;
        argument.row_stride =
            tiles.first.row_stride >> std::countr_zero<std::uint64_t>(operand.bytes);
        break;
      case Accumulator:
        fill(scratch + operand.offset, rows.count, operand.bytes, operand.identity);
        [[fallthrough]];
      case Scratch: argument.data = scratch + operand.offset; break;
      case Packed:
        if (!sources[i].is_written) repack(sources[i], is_minor, buffers, rows, columns, scratch);
        argument.data = scratch + *sources[i].packed_at;
        break;
    }
  }
  std::optional<TileControl> control;  // It does not stream, so only a lookup needs one.
  if (has_lookup_) control.emplace();
  code_->function<StageFunction>(number)(arguments, is_minor ? 1 : rows.count,
                                         is_minor ? rows.count : columns.count,
                                         control ? &*control : nullptr);
  if (control && control->failed_operand >= 0) {
    const ir::Access& access = accesses_[sources[control->failed_operand].place];
    runtime::throw_bad_index(access.lookup,
                             *std::ranges::find_if(control->bad_indices, std::identity()),
                             access.lookup_extent, access.where);
  }
  for (const OperandSource& source : sources) {
    if (source.is_written && source.packed_at)
      repack(source, is_minor, buffers, rows, columns, scratch);
  }
}

std::string TileProgram::code(runtime::CodeForm form) const {
  return generator_.print_stages(staging_.stages, form);
}

bool is_plain_store(const ir::LoopProgram& epilogue, const Shape& shape) {
  if (epilogue.instrs.size() != 1 || epilogue.stores.size() != 1) return false;
  const ir::Access& result = epilogue.accesses[epilogue.stores[0].access];
  return result.offset == 0 &&
         result.strides == ir::strides_in(epilogue, ir::Layout::row_major(shape), shape);
}

}  // namespace lazuli::cpu
