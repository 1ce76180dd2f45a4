// Runs a loop program: walks its tiles, on several threads, and calls the compiled stages on each.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <cstring>
#include <map>

#include "backends/cpu/copy_tile.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/staging.hpp"
#include "backends/cpu/totals.hpp"
#include "runtime/block.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

using Space = OperandSource::Space;

constexpr std::size_t kMostLoneOperands = 32;

class LoopKernel final : public runtime::Kernel {
 public:
  LoopKernel(LoopDesign design, const CodeGenerator& generator, int threads, Spills spills)
      : generator_(generator),
        accesses_(design.program.accesses),
        tiling_(std::move(design.tiling)),
        staging_(split_into_stages(design.program, tiling_, spills)),
        code_(generator.compile_stages(staging_.stages)),
        threads_(runtime::threads_for(tiling_.cycles, threads)),
        streams_(spills.writes) {
    for (const StageLayout& layout : staging_.layouts) {
      std::vector<TileOperand>& operands = operands_.emplace_back();
      for (const OperandSource& source : layout.sources) operands.push_back(describe(source));
    }
    if (!design.program.has_lookup()) prepare_lone_tile();
  }

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    if (!lone_tile_.empty()) return run_lone_tile(buffers, scratch.data());
    Launch launch{buffers, scratch.data(), streams_ && !writes_in_place(buffers)};
    if (tiling_.chunks == 1) {
      run_whole_tasks(launch);
    } else {
      run_chunks(launch);
    }
    if (const ir::Access* access = launch.failed_access) {
      runtime::throw_bad_index(access->lookup, launch.bad_index, access->lookup_extent,
                               access->where);
    }
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const std::int64_t states = tiling_.chunks == 1 ? threads_ : tiling_.tasks * tiling_.chunks;
    return threads_ * staging_.scratch_bytes + states * staging_.state_bytes;
  }

  [[nodiscard]] std::string implementation() const override {
    const auto passes = std::ranges::count(staging_.stages, false, &Stage::is_minor);
    const std::int64_t steps =
        std::ranges::max(accesses_, {}, &ir::Access::fold_extent).fold_extent;
    const bool interleaves = std::ranges::any_of(staging_.stages, [](const Stage& stage) {
      return std::ranges::count(stage.operands, 1, &StageOperand::spacing) <
             std::ssize(stage.operands);
    });
    return cat(passes, passes == 1 ? " pass" : " passes", " over tiles of ", tiling_.rows(), " x ",
               tiling_.columns(), steps > 1 ? cat(", folding ", steps, " steps in registers") : "",
               interleaves ? ", interleaving in registers" : "", ", ", describe_team(threads_));
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return generator_.print_stages(staging_.stages, form);
  }

 private:
  struct Launch {
    std::span<const runtime::Buffer> buffers;
    std::byte* scratch;
    bool streams;
    std::atomic<const ir::Access*> failed_access{nullptr};
    std::int64_t bad_index = 0;
  };

  // A tile's copy in the scratch.
  struct Packed {
    std::size_t place = 0;
    const std::byte* tile = nullptr;
    std::int64_t rows = 0;
    std::int64_t columns = 0;

    bool operator==(const Packed&) const = default;
  };

  // What one thread needs while it walks tiles.
  struct Cursor {
    Cursor(const LoopKernel& kernel, Launch& running, int worker)
        : launch(running),
          scratch(running.scratch + worker * kernel.staging_.scratch_bytes),
          corner(kernel.tiling_.axes.size(), 0) {}
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    // Streamed stores are weakly ordered, so they must be complete before another thread reads.
    ~Cursor() {
      if (launch.streams) std::atomic_thread_fence(std::memory_order_seq_cst);
    }

    Launch& launch;
    std::byte* scratch;
    std::byte* state = nullptr;
    std::byte* accumulators = nullptr;
    ir::Dims corner;  // The first point of the tile.
    TileControl control;
    boost::container::small_vector<Packed, 4> packed;

    // Whether its place holds another tile, as it will not from now on.
    bool must_pack(const Packed& wanted) {
      auto held = std::ranges::find(packed, wanted.place, &Packed::place);
      if (held == packed.end()) held = packed.insert(held, Packed());
      return std::exchange(*held, wanted) != wanted;
    }
  };

  // Where an operand of a single tile lies: in a buffer, or in the scratch.
  struct Place {
    int buffer = ir::kNoBuffer;
    std::int64_t bytes = 0;
  };

  // On tiny arrays, walking the tiles would take longer than the work does.
  void prepare_lone_tile() {
    const auto is_plain = [&](const OperandSource& source) {
      return !source.packed_at &&
             (source.space != Space::Program || accesses_[source.place].buffer != ir::kNoBuffer);
    };
    if (tiling_.tasks * tiling_.tiles_per_task > 1 || streams_ ||
        !std::ranges::all_of(staging_.layouts, [&](const StageLayout& layout) {
          return layout.sources.size() <= kMostLoneOperands &&
                 std::ranges::all_of(layout.sources, is_plain);
        }))
      return;
    for (const StageLayout& layout : staging_.layouts) {
      std::vector<Place>& places = lone_tile_.emplace_back();
      for (const OperandSource& source : layout.sources) {
        const std::size_t start = source.space == Space::Cache ? 0 : staging_.scratch_bytes;
        places.push_back({ir::kNoBuffer, static_cast<std::int64_t>(start + source.place)});
        if (source.space != Space::Program) continue;
        const ir::Access& access = accesses_[source.place];
        places.back() = {access.buffer, (access.offset + source.ahead) * bytes_of(source.dtype)};
      }
    }
  }

  void run_lone_tile(std::span<const runtime::Buffer> buffers, std::byte* scratch) const {
    boost::container::static_vector<TileOperand, kMostLoneOperands> operands;
    TileControl control;
    for (std::size_t stage = 0; stage < lone_tile_.size(); ++stage) {
      const StageLayout& layout = staging_.layouts[stage];
      operands.clear();
      for (std::size_t i = 0; const auto [buffer, bytes] : lone_tile_[stage]) {
        operands.emplace_back(operands_[stage][i++]).data =
            (buffer == ir::kNoBuffer ? scratch : buffers[buffer].data) + bytes;
      }
      if (!staging_.stages[stage].accumulations.empty())
        start_totals(staging_.stages[stage], layout, task_rows(), scratch + staging_.scratch_bytes);
      code_->function<StageFunction>(stage)(operands.data(), tiling_.axes[layout.row_axis].extent,
                                            tiling_.axes[layout.column_axis].extent, &control);
    }
  }

  // A result that replaces an operand is already in the cache when it is written.
  static bool writes_in_place(std::span<const runtime::Buffer> buffers) {
    return std::ranges::any_of(buffers, [&](const runtime::Buffer& buffer) {
      return std::ranges::count(buffers, buffer.data, &runtime::Buffer::data) > 1;
    });
  }

  [[nodiscard]] std::int64_t task_rows() const { return tiling_.axes[tiling_.task_axis].block; }

  [[nodiscard]] std::byte* state(const Launch& launch, std::int64_t number) const {
    return launch.scratch + threads_ * staging_.scratch_bytes + number * staging_.state_bytes;
  }

  void run_whole_tasks(Launch& launch) const {
    runtime::parallel_for(tiling_.tasks, threads_,
                          [&](std::int64_t begin, std::int64_t end, int worker) {
                            Cursor cursor(*this, launch, worker);
                            cursor.state = cursor.accumulators = state(launch, worker);
                            for (std::int64_t task = begin; task < end; ++task) {
                              move_to(cursor, task, false);
                              for (std::size_t stage = 0; stage < staging_.stages.size(); ++stage) {
                                run_stage(cursor, stage, 0, tiling_.tiles_per_task);
                              }
                            }
                          });
  }

  // All threads finish a stage before any starts the next. A task's state is its first chunk's.
  void run_chunks(Launch& launch) const {
    for (std::size_t stage = 0; stage < staging_.stages.size(); ++stage) {
      const bool is_minor = staging_.stages[stage].is_minor;
      // Only totals depend on how the tiles are shared out.
      const bool has_totals = !staging_.stages[stage].accumulations.empty();
      const std::int64_t chunks = is_minor     ? 1
                                  : has_totals ? tiling_.chunks
                                               : tiling_.tiles_per_task;
      const auto body = [&](std::int64_t begin, std::int64_t end, int worker) {
        Cursor cursor(*this, launch, worker);
        for (std::int64_t item = begin; item < end; ++item) {
          const std::int64_t task = item % tiling_.tasks;
          const std::int64_t chunk = item / tiling_.tasks;
          cursor.state = state(launch, task * tiling_.chunks);
          cursor.accumulators = state(launch, task * tiling_.chunks + (has_totals ? chunk : 0));
          move_to(cursor, task, false);
          run_stage(cursor, stage, tiling_.tiles_per_task * chunk / chunks,
                    tiling_.tiles_per_task * (chunk + 1) / chunks);
        }
      };
      runtime::parallel_for(tiling_.tasks * chunks, is_minor ? 1 : threads_, body);
      for (std::int64_t task = 0; has_totals && task < tiling_.tasks; ++task) {
        for (std::int64_t chunk = 1; chunk < chunks; ++chunk) {
          join_totals(staging_.stages[stage], staging_.layouts[stage], task_rows(),
                      state(launch, task * chunks), state(launch, task * chunks + chunk));
        }
      }
    }
  }

  // Moves to a tile along the reduced axes, or along the others.
  void move_to(Cursor& cursor, std::int64_t number, bool reduced) const {
    for (std::size_t i = tiling_.axes.size() - 2; i-- > 0;) {
      const TiledAxis& axis = tiling_.axes[i];
      if (axis.reduced != reduced || axis.tiles == 1) continue;
      cursor.corner[i] = number % axis.tiles * axis.block;
      number /= axis.tiles;
    }
  }

  void run_stage(Cursor& cursor, std::size_t stage, std::int64_t begin, std::int64_t end) const {
    start_totals(staging_.stages[stage], staging_.layouts[stage], task_rows(), cursor.accumulators);
    if (staging_.stages[stage].is_minor) end = begin + 1;
    for (std::int64_t tile = begin; tile < end; ++tile) {
      move_to(cursor, tile, true);
      run_tile(cursor, stage, tile);
    }
  }

  // All of an operand but its place.
  [[nodiscard]] TileOperand describe(const OperandSource& source) const {
    if (source.space != Space::Program) return {{}, source.row_stride, source.column_stride};
    const ir::Access& access = accesses_[source.place];
    return {{},
            source.row_stride,
            source.column_stride,
            access.lookup_extent,
            access.lookup_stride,
            access.fold_extent,
            source.fold_stride};
  }

  [[nodiscard]] std::int64_t position_of(const Cursor& cursor, const OperandSource& source) const {
    const ir::Access& access = accesses_[source.place];
    std::int64_t position = access.offset + source.ahead;
    for (std::size_t i = 0; i < access.strides.size(); ++i)
      position += cursor.corner[i] * access.strides[i];
    return position;
  }

  [[nodiscard]] std::byte* locate(const Cursor& cursor, const OperandSource& source,
                                  std::int64_t tile) const {
    const auto element_bytes = static_cast<std::int64_t>(itemsize(source.dtype));
    switch (source.space) {
      case Space::Cache:
        return cursor.scratch + source.place +
               tile * tiling_.rows() * staging_.tile_pitch * element_bytes;
      case Space::State: return cursor.state + source.place;
      case Space::Accumulator: return cursor.accumulators + source.place;
      case Space::Program: break;
    }
    return cursor.launch.buffers[accesses_[source.place].buffer].data +
           position_of(cursor, source) * element_bytes;
  }

  void run_tile(Cursor& cursor, std::size_t stage, std::int64_t tile) const {
    const StageLayout& layout = staging_.layouts[stage];
    const auto length = [&](std::size_t axis) {
      return std::min<std::int64_t>(tiling_.axes[axis].block,
                                    tiling_.axes[axis].extent - cursor.corner[axis]);
    };
    const std::int64_t rows = length(layout.row_axis);
    const std::int64_t columns = length(layout.column_axis);
    const auto repack = [&](const OperandSource& source) {
      copy_packed(cursor, layout, source, tile, source.row_stride == 0 ? 1 : rows, columns);
    };

    boost::container::small_vector<TileOperand, 12> room(operands_[stage].begin(),
                                                         operands_[stage].end());
    const std::span operands(room.data(), room.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const OperandSource& source = layout.sources[i];
      if (source.space == Space::Program && accesses_[source.place].buffer == ir::kNoBuffer) {
        operands[i].position = position_of(cursor, source);
        continue;
      }
      operands[i].data = locate(cursor, source, tile);
      if (!source.packed_at) continue;
      if (!source.is_written && cursor.must_pack({*source.packed_at, operands[i].data,
                                                  source.row_stride == 0 ? 1 : rows, columns}))
        repack(source);
      operands[i].data = cursor.scratch + *source.packed_at;
    }
    cursor.control.stream = cursor.launch.streams && can_stream(stage, operands, rows, columns);
    code_->function<StageFunction>(stage)(operands.data(), rows, columns, &cursor.control);
    for (const OperandSource& source : layout.sources) {
      if (source.packed_at && source.is_written) repack(source);
    }
    if (cursor.control.failed_operand >= 0) report_bad_index(cursor, layout);
  }

  // To its dense copy, or from that if the stage writes it.
  void copy_packed(const Cursor& cursor, const StageLayout& layout, const OperandSource& source,
                   std::int64_t tile, std::int64_t rows, std::int64_t columns) const {
    const ir::Access& access = accesses_[source.place];
    const auto bytes = static_cast<std::int64_t>(itemsize(source.dtype));
    const std::int64_t down = stride_along(access, layout.row_axis);
    StridedTile spread{locate(cursor, source, tile), down,
                       stride_along(access, layout.column_axis)};
    StridedTile dense{cursor.scratch + source.packed_at.value_or(0), source.row_stride, 1};
    if (access.fold_stride == 0) {
      copy_tile(source.is_written ? spread : dense, source.is_written ? dense : spread, rows,
                columns, bytes);
      return;
    }
    spread.row_stride = access.fold_stride;
    dense.row_stride = source.fold_stride;
    for (; rows > 0; --rows, spread.data += down * bytes, dense.data += source.row_stride * bytes)
      copy_tile(dense, spread, access.fold_extent, columns, bytes);
  }

  // All stores must start at a vector's boundary, or as far from one as each other.
  [[nodiscard]] bool can_stream(std::size_t number, std::span<const TileOperand> operands,
                                std::int64_t rows, std::int64_t columns) const {
    const Stage& stage = staging_.stages[number];
    std::optional<std::pair<std::uint64_t, std::uint64_t>> agreed;
    if (!stage.aligns_rows || columns < kMaxLanes) agreed.emplace(0, 0);
    return std::ranges::all_of(stage.stores, [&](const ir::Store& store) {
      const OperandSource& source = staging_.layouts[number].sources[store.access];
      const std::size_t bytes = itemsize(source.dtype);
      const auto first = reinterpret_cast<std::uintptr_t>(operands[store.access].data) / bytes;
      const std::pair<std::uint64_t, std::uint64_t> own(
          first % kMaxLanes,
          rows > 1 ? static_cast<std::uint64_t>(source.row_stride) % kMaxLanes : 0);
      return source.space == Space::Program && !source.packed_at && bytes >= 4 &&
             own == std::exchange(agreed, own).value_or(own);
    });
  }

  void report_bad_index(Cursor& cursor, const StageLayout& layout) const {
    const OperandSource& source = layout.sources[std::exchange(cursor.control.failed_operand, -1)];
    const ir::Access* none = nullptr;
    if (cursor.launch.failed_access.compare_exchange_strong(none, &accesses_[source.place])) {
      cursor.launch.bad_index =
          *std::ranges::find_if(cursor.control.bad_indices, [](std::int64_t i) { return i != 0; });
    }
  }

  const CodeGenerator& generator_;
  std::vector<ir::Access> accesses_;
  Tiling tiling_;
  Staging staging_;
  std::shared_ptr<const Code> code_;
  std::vector<std::vector<TileOperand>> operands_;  // Of each stage.
  std::vector<std::vector<Place>> lone_tile_;       // Likewise, if there is only one tile.
  int threads_;
  bool streams_;
};

}  // namespace

double footprint(const ir::LoopProgram& program) {
  std::map<int, double> footprints;
  const auto add = [&](const ir::Access& access, DType dtype) {
    if (access.buffer == ir::kNoBuffer) return;
    const auto bytes = static_cast<double>(program.reach(access) * itemsize(dtype));
    footprints[access.buffer] = std::max(footprints[access.buffer], bytes);
  };
  for (const ir::Instr& instr : program.instrs) {
    if (instr.access >= 0) add(program.accesses[instr.access], instr.dtype);
  }
  for (const ir::Store& store : program.stores) {
    add(program.accesses[store.access], program.instrs[store.value].dtype);
  }
  double total = 0;
  for (const auto& [buffer, bytes] : footprints) total += bytes;
  return total;
}

double last_cache_bytes() {
  static const auto cache_bytes =
      static_cast<double>(std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 8L << 20));
  return std::min(cache_bytes, 64e6);
}

bool exceeds_cache(double bytes) { return bytes > last_cache_bytes() / 2; }

KernelPtr make_loop_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                           int threads) {
  const bool is_large = exceeds_cache(footprint(program));
  return make_loop_kernel(design_loop(program, generator.vector_bytes()), generator, threads,
                          {is_large, is_large});
}

KernelPtr make_loop_kernel(LoopDesign design, const CodeGenerator& generator, int threads,
                           Spills spills) {
  return std::make_unique<LoopKernel>(std::move(design), generator, threads, spills);
}

}  // namespace lazuli::cpu
