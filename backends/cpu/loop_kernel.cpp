// Runs a loop program: walks its tiles, on several threads, and calls the compiled stages on each.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>

#include "backends/cpu/copy_tile.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/staging.hpp"
#include "runtime/block.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

using Space = OperandSource::Space;

// Once a kernel moves about as much as the cache holds, its results will be gone before they are
// read, and fetching the cache lines that they replace is wasted work.
bool exceeds_cache(const ir::LoopProgram& program) {
  static const auto cache_bytes =
      static_cast<double>(std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 8L << 20));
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
  return total > std::min(cache_bytes, 64e6) / 2;
}

template <class T>
T combine(ir::Op reduction, T a, T b) {
  if constexpr (std::is_class_v<T>) {
    return a;  // Half-precision values accumulate as float32.
  } else {
    using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;
    switch (reduction) {
      case ir::Op::Sum: return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
      case ir::Op::Prod: return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
      case ir::Op::Max: return a > b || std::isnan(a) ? a : b;
      default: return a < b || std::isnan(a) ? a : b;
    }
  }
}

class LoopKernel final : public runtime::Kernel {
 public:
  LoopKernel(const ir::LoopProgram& program, const CodeGenerator& generator, int threads)
      : generator_(generator),
        accesses_(program.accesses),
        tiling_(choose_tiling(program, generator.vector_bytes())),
        staging_(split_into_stages(program, tiling_)),
        code_(generator.compile_stages(staging_.stages)),
        threads_(runtime::threads_for(tiling_.cycles, threads)),
        exceeds_cache_(exceeds_cache(program)) {}

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    Launch launch{buffers, scratch.data(), exceeds_cache_ && !writes_in_place(buffers)};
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
    return cat(passes, passes == 1 ? " pass" : " passes", " over tiles of ", tiling_.rows(), " x ",
               tiling_.columns(), ", ", describe_team(threads_));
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
    detail::SmallVector<Packed, 4> packed;

    // Whether its place holds another tile, as it will not from now on.
    bool must_pack(const Packed& wanted) {
      Packed* held = std::ranges::find(packed, wanted.place, &Packed::place);
      if (held == packed.end()) held = packed.insert(held, {});
      return std::exchange(*held, wanted) != wanted;
    }
  };

  // A result that replaces an operand is already in the cache when it is written.
  static bool writes_in_place(std::span<const runtime::Buffer> buffers) {
    return std::ranges::any_of(buffers, [&](const runtime::Buffer& buffer) {
      return std::ranges::count(buffers, buffer.data, &runtime::Buffer::data) > 1;
    });
  }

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
      const std::int64_t chunks = is_minor ? 1 : tiling_.chunks;
      const auto body = [&](std::int64_t begin, std::int64_t end, int worker) {
        Cursor cursor(*this, launch, worker);
        for (std::int64_t item = begin; item < end; ++item) {
          const std::int64_t task = item % tiling_.tasks;
          const std::int64_t chunk = item / tiling_.tasks;
          cursor.state = state(launch, task * tiling_.chunks);
          cursor.accumulators = state(launch, task * tiling_.chunks + chunk);
          move_to(cursor, task, false);
          run_stage(cursor, stage, tiling_.tiles_per_task * chunk / chunks,
                    tiling_.tiles_per_task * (chunk + 1) / chunks);
        }
      };
      runtime::parallel_for(tiling_.tasks * chunks, is_minor ? 1 : threads_, body);
      for (std::int64_t task = 0; task < tiling_.tasks; ++task) {
        join_chunks(stage, state(launch, task * tiling_.chunks));
      }
    }
  }

  template <class Visit>
  void for_each_accumulator(std::size_t stage, std::byte* state, Visit visit) const {
    for (const Accumulation& sum : staging_.stages[stage].accumulations) {
      std::byte* data = state + staging_.layouts[stage].sources[sum.operand].place;
      ir::dispatch(sum.dtype, [&]<class T>(T) {
        visit(sum, std::span(reinterpret_cast<T*>(data), tiling_.axes[tiling_.task_axis].block));
      });
    }
  }

  void join_chunks(std::size_t stage, std::byte* first) const {
    for_each_accumulator(stage, first, [&]<class T>(const Accumulation& sum, std::span<T> totals) {
      for (std::int64_t chunk = 1; chunk < tiling_.chunks; ++chunk) {
        const T* parts = totals.data() + chunk * (staging_.state_bytes / sizeof(T));
        for (T& total : totals) total = combine(sum.reduction, total, *parts++);
      }
    });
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
    for_each_accumulator(
        stage, cursor.accumulators, []<class T>(const Accumulation& sum, std::span<T> totals) {
          std::ranges::fill(totals, ir::from_bits<T>(ir::identity(sum.reduction, sum.dtype)));
        });
    if (staging_.stages[stage].is_minor) end = begin + 1;
    for (std::int64_t tile = begin; tile < end; ++tile) {
      move_to(cursor, tile, true);
      run_tile(cursor, stage, tile);
    }
  }

  [[nodiscard]] TileOperand locate(const Cursor& cursor, const OperandSource& source,
                                   std::int64_t tile) const {
    TileOperand operand{{}, source.row_stride, source.column_stride};
    const auto element_bytes = static_cast<std::int64_t>(itemsize(source.dtype));
    if (source.space == Space::Cache) {
      operand.data = cursor.scratch + source.place +
                     tile * tiling_.rows() * staging_.tile_pitch * element_bytes;
    } else if (source.space != Space::Program) {
      operand.data =
          (source.space == Space::State ? cursor.state : cursor.accumulators) + source.place;
    } else {
      const ir::Access& access = accesses_[source.place];
      std::int64_t position = access.offset + source.ahead;
      for (std::size_t i = 0; i < access.strides.size(); ++i)
        position += cursor.corner[i] * access.strides[i];
      if (access.buffer == ir::kNoBuffer) {
        operand.position = position;
      } else {
        operand.data = cursor.launch.buffers[access.buffer].data + position * element_bytes;
      }
      operand.lookup_extent = access.lookup_extent;
      operand.lookup_stride = access.lookup_stride;
    }
    return operand;
  }

  void run_tile(Cursor& cursor, std::size_t stage, std::int64_t tile) const {
    const StageLayout& layout = staging_.layouts[stage];
    const auto length = [&](std::size_t axis) {
      return std::min(tiling_.axes[axis].block, tiling_.axes[axis].extent - cursor.corner[axis]);
    };
    const std::int64_t rows = length(layout.row_axis);
    const std::int64_t columns = length(layout.column_axis);
    const auto repack = [&](const OperandSource& source, std::size_t packed_at) {
      const ir::Access& access = accesses_[source.place];
      const StridedTile spread{locate(cursor, source, tile).data,
                               stride_along(access, layout.row_axis),
                               stride_along(access, layout.column_axis)};
      const StridedTile dense{cursor.scratch + packed_at, source.row_stride, 1};
      copy_tile(source.is_written ? spread : dense, source.is_written ? dense : spread,
                source.row_stride == 0 ? 1 : rows, columns, itemsize(source.dtype));
    };

    detail::SmallVector<TileOperand, 12> operands;
    cursor.control.stream = cursor.launch.streams;
    for (const OperandSource& source : layout.sources) {
      TileOperand operand = locate(cursor, source, tile);
      if (source.packed_at) {
        if (!source.is_written &&
            cursor.must_pack({*source.packed_at, operand.data, rows, columns}))
          repack(source, *source.packed_at);
        operand.data = cursor.scratch + *source.packed_at;
      }
      if (source.is_written && source.space == Space::Program &&
          !can_stream_to(source, operand, rows)) {
        cursor.control.stream = 0;
      }
      operands.push_back(operand);
    }
    code_->function<StageFunction>(stage)(operands.data(), rows, columns, &cursor.control);
    for (const OperandSource& source : layout.sources) {
      if (source.packed_at && source.is_written) repack(source, *source.packed_at);
    }
    if (cursor.control.failed_operand >= 0) report_bad_index(cursor, layout);
  }

  static bool can_stream_to(const OperandSource& source, const TileOperand& operand,
                            std::int64_t rows) {
    const std::size_t step = rows > 1 ? operand.row_stride * itemsize(source.dtype) : 0;
    return !source.packed_at && itemsize(source.dtype) >= 4 &&
           (reinterpret_cast<std::uintptr_t>(operand.data) | step) % ir::kCacheLineBytes == 0;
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
  int threads_;
  bool exceeds_cache_;
};

}  // namespace

KernelPtr make_loop_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                           int threads) {
  return std::make_unique<LoopKernel>(program, generator, threads);
}

}  // namespace lazuli::cpu
