#include "backends/cpu/product_route.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/panels.hpp"
#include "backends/cpu/windows.hpp"
#include "ir/work.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// A slab of the rows of one block stays in the first-level cache.
constexpr std::int64_t kSlabDepth = 512;
constexpr std::int64_t kDotSlabBytes = 8192;
// With few rows, a wide right operand is read in place, this many of its rows side by side.
constexpr std::int64_t kStreamedRows = 32;
// Up to this size it is likely in the last cache, where fetching ahead only gets in the way.
constexpr std::int64_t kCachedBytes = std::int64_t{8} << 20;
constexpr std::int64_t kMostTileColumns = 1024;
// A result up to this size has too few tiles for many threads, so a long sum is cut into parts.
constexpr std::int64_t kSmallResult = std::int64_t{1} << 16;
constexpr std::int64_t kMostParts = 16;

constexpr double kCallCycles = 25;
constexpr double kTaskCycles = 100;
constexpr double kCyclesWorthOtherCode = 2000;

double real(std::int64_t count) { return static_cast<double>(count); }

double program_operations(const ir::LoopProgram& program) {
  return ir::operation_count(program) / real(ir::element_count(program.extents()));
}

// A program runs once for each tile that needs it, and in pieces if its innermost axis is split.
double program_cost(const ir::LoopProgram& program, double elements, std::int64_t innermost) {
  constexpr double kPiece = 1000;
  const std::int64_t piece =
      program.axes.empty() ? ir::Size(innermost) : program.axes.back().extent;
  return elements * (program_operations(program) +
                     (piece < innermost ? kPiece / real(kTallestBlock * piece) : 0));
}

class RoutePlanner {
 public:
  RoutePlanner(const ProductForm& form, const Machine& machine, BlockKind kind, RightPlace right,
               bool is_swapped)
      : form_(form),
        machine_(machine),
        dtype_(form.product->dtype),
        lanes_(machine.vector_bytes / bytes_of(dtype_)),
        strip_(strip_width(kind, dtype_, machine.vector_bytes)),
        route_{.blocks = {kind, dtype_, form.rights[0].stored},
               .is_swapped = is_swapped,
               .right = right} {
    for (const Side& side : form.rights) {
      if (side.stored != route_.blocks.b_dtype) route_.blocks.b_dtype = dtype_;
    }
  }

  [[nodiscard]] bool is_possible() const {
    return route_.right != RightPlace::InPlace ||
           std::ranges::all_of(form_.rights, [&](const Side& side) {
             return RightPanel::is_readable(side, route_.blocks);
           });
  }

  Route plan() {
    route_.copies_left =
        !LeftPanel::is_readable(form_.left, dtype_, route_.blocks.kind) || !is_near();
    choose_slabs();
    route_.fetches_right = is_streamed() && form_.matrices * form_.columns() * form_.depth() *
                                                    bytes_of(route_.blocks.b_dtype) >
                                                kCachedBytes;
    route_.is_triangular = form_.is_symmetric && !is_dot() && form_.rows() > strip_;
    const std::int64_t results = form_.matrices * form_.rows() * form_.columns();
    if (results <= kSmallResult && form_.columns() <= kMostTileColumns / 2 && !form_.has_windows) {
      route_.parts =
          std::clamp(2 * form_.depth() / machine_.split_depth, std::int64_t{1},
                     std::min(ir::ceil_div(kMostParts, form_.matrices), route_.slabs.count()));
    }
    choose_tiles();
    return route_;
  }

 private:
  [[nodiscard]] bool is_dot() const { return route_.blocks.kind == BlockKind::Dot; }

  // Whether a slab of it stays in the cache whatever its stride along the depth.
  [[nodiscard]] bool is_compact(const Side& side) const {
    const std::int64_t stride = std::abs(side.depth_stride) * bytes_of(side.stored);
    return stride * std::min(form_.depth(), kSlabDepth) <= core_cache_bytes() / 8;
  }

  // Whether the left operand is as good in place as a copy would be.
  [[nodiscard]] bool is_near() const {
    return form_.left.is_contiguous(true) || is_compact(form_.left) || form_.columns() <= strip_;
  }

  [[nodiscard]] bool is_streamed() const {
    return !is_dot() && route_.right == RightPlace::InPlace && !is_compact(form_.rights[0]);
  }

  void choose_slabs() {
    const std::int64_t depth = form_.depth();
    const std::int64_t run = form_.has_windows ? window_run(*form_.product) : depth;
    // A shallower slab makes room for a wider tile, so a left operand is copied less often.
    // Narrow weights leave room for a deeper one.
    const std::int64_t deepest = route_.copies_left                ? kSlabDepth / 2
                                 : route_.blocks.b_dtype != dtype_ ? 3 * kSlabDepth / 2
                                                                   : kSlabDepth;
    const std::int64_t most = is_dot()        ? kDotSlabBytes / bytes_of(dtype_)
                              : is_streamed() ? kStreamedRows
                                              : std::min(deepest, machine_.split_depth / 2);

    route_.slabs = {depth, run,
                    run > most ? even_share(run, most, most >= lanes_ ? lanes_ : 1)
                               : even_share(depth, most, run)};
  }

  // Cycles to copy or compute one element of a side.
  [[nodiscard]] double copy_cycles(const Side& side, bool along_depth, DType as) const {
    const bool is_computed = side.buffer == ir::kNoBuffer || side.stored != as;
    const double work =
        is_computed ? program_operations(*side.factor->program) / real(2 * lanes_) : 0;
    if (side.runs_along_depth() == along_depth) return work + real(bytes_of(as)) / 16;
    return work + (bytes_of(side.stored) >= (is_computed ? 4 : 2) ? real(bytes_of(as)) / 10 : 1.5);
  }

  [[nodiscard]] double block_cycles(std::int64_t rows, std::int64_t columns) const {
    const double depth = real(form_.depth()), slabs = real(route_.slabs.count());
    const double calls =
        real(ir::ceil_div(rows, is_dot() ? 4 : kTallestBlock) * ir::ceil_div(columns, strip_));
    if (is_dot()) {
      // It has a load for every two multiply-adds or fewer, and must add up the lanes of each sum.
      const double vectors = real(ir::ceil_div(form_.depth(), lanes_));
      return real(std::max<std::int64_t>(rows, 2) * std::max<std::int64_t>(columns, 3)) *
                 (0.6 * vectors + 3 * slabs) +
             kCallCycles * calls * slabs;
    }
    // Fewer than eight sums wait for each other.
    const std::int64_t vectors = ir::ceil_div(columns, lanes_);
    const double sums = std::max(real(rows * vectors) * (vectors == 1 ? 1.15 : 1),
                                 (vectors == 1 && rows > 2 * kTallestBlock ? 0 : 8) * calls);
    return sums * (depth / 2 + 2 * slabs) + kCallCycles * calls * slabs;
  }

  [[nodiscard]] double task_cycles(std::int64_t rows, std::int64_t columns) const {
    // What is not copied must still come from a farther cache.
    const double fetch = real(bytes_of(dtype_)) / 64;
    double left = form_.has_windows ? 2 * fetch : fetch;
    if (!form_.left.is_contiguous(true) && !is_compact(form_.left)) left = 10 * fetch;
    if (route_.copies_left)
      left = copy_cycles(form_.left,
                         LeftPanel::copies_along_depth(form_.left, dtype_, route_.blocks.kind),
                         dtype_);
    double cycles = real(rows * form_.depth()) * left;
    for (const Side& side : form_.rights) {
      const double right = route_.right == RightPlace::Panels
                               ? copy_cycles(side, is_dot(), route_.blocks.b_dtype)
                               : fetch;
      cycles += block_cycles(rows, columns) + real(columns * form_.depth()) * right;
    }
    if (route_.is_swapped && rows > 1 && columns > 1) cycles += real(rows * columns);
    return cycles / real(route_.parts) + kTaskCycles;
  }

  // The panels of a slab fill a quarter of the cache, and so do a tile's sums.
  void choose_tiles() {
    const std::int64_t room = core_cache_bytes() / 4, rights = std::ssize(form_.rights);
    const std::int64_t slab_bytes = route_.slabs.size * bytes_of(route_.blocks.b_dtype);
    // One block of rows reads each column once, so none has to stay in the cache.
    const bool reads_once = is_dot() && route_.right == RightPlace::InPlace && form_.rows() <= 2;
    const std::int64_t most_columns =
        reads_once ? kMostTileColumns
                   : std::min(room / rights / slab_bytes,
                              is_streamed() ? 4 * kMostTileColumns : kMostTileColumns);
    const std::int64_t columns = even_share(form_.columns(), most_columns, strip_);
    const std::int64_t row_bytes =
        bytes_of(dtype_) * std::max(rights * columns, route_.copies_left ? route_.slabs.size : 1);
    const std::int64_t rows =
        even_share(form_.rows(), (route_.right == RightPlace::Panels ? 2 : 1) * room / row_bytes,
                   kTallestBlock);
    // With few rows the blocks wait for memory, of which each core fetches about 6 bytes in a
    // cycle.
    const double waiting =
        real(rights * form_.columns() * form_.depth() * bytes_of(route_.blocks.b_dtype)) / 6;
    route_.threads =
        runtime::threads_for(std::max(total_cycles(rows, columns, 1), waiting), machine_.threads);
    route_.cycles = HUGE_VAL;
    // And memory gives long runs fastest.
    const int most_across = reads_once ? route_.threads : 4 * route_.threads - 3;
    for (std::int64_t down = 1; down <= 4 * route_.threads - 3; down += (down + 1) / 2) {
      for (std::int64_t across = 1; across <= most_across; across += (across + 1) / 2) {
        const std::int64_t width = even_share(form_.columns(), columns / across, strip_);
        const std::int64_t height =
            route_.is_triangular ? width : even_share(form_.rows(), rows / down, kTallestBlock);
        const double cycles = total_cycles(height, width, route_.threads);
        if (cycles >= route_.cycles) continue;
        route_.cycles = cycles;
        route_.tile_rows = std::min(height, form_.rows());
        route_.tile_columns = std::min(width, form_.columns());
      }
    }
    // Each thread then reads only its share of the larger side.
    route_.columns_first =
        rights * form_.columns() > form_.rows() ||
        (route_.right == RightPlace::Panels && route_.slabs.count() == 1 && !route_.copies_left);
  }

  [[nodiscard]] double total_cycles(std::int64_t rows, std::int64_t columns, int threads) const {
    const std::int64_t down = ir::ceil_div(form_.rows(), rows),
                       across = ir::ceil_div(form_.columns(), columns);
    const std::int64_t tasks = form_.matrices * route_.parts *
                               (route_.is_triangular ? down * (down + 1) / 2 : down * across);
    const double each =
        task_cycles(ir::ceil_div(form_.rows(), down), ir::ceil_div(form_.columns(), across));
    // Cores differ in speed, so the others wait for a part of the last task.
    const double turns =
        real(ir::ceil_div<std::int64_t>(tasks, threads)) + (threads > 1 ? 0.15 : 0);
    return turns * each * (route_.is_triangular && down == 1 ? 0.7 : 1);
  }

  const ProductForm& form_;
  const Machine& machine_;
  DType dtype_;
  std::int64_t lanes_;
  std::int64_t strip_;
  Route route_;
};

}  // namespace

Route plain_route(const ProductForm& form, const Machine& machine) {
  // The kind of route sets the order of the sums, so it is chosen as if for one thread.
  const Machine alone{machine.vector_bytes, 1, machine.split_depth};
  const bool is_matmul = !form.product->convolution;
  const ProductForm swapped = is_matmul && form.rights.size() == 1 ? form.swapped() : form;
  const auto plan = [&](const Machine& on, bool is_swapped, BlockKind kind, RightPlace right) {
    RoutePlanner planner(is_swapped ? swapped : form, on, kind, right, is_swapped);
    return planner.is_possible() ? planner.plan() : Route{.blocks = {}, .cycles = HUGE_VAL};
  };
  Route best{.blocks = {}, .cycles = HUGE_VAL};
  for (const bool is_swapped : {false, true}) {
    for (const BlockKind kind : {BlockKind::Outer, BlockKind::Dot}) {
      if ((!is_matmul && kind == BlockKind::Dot) ||
          (is_swapped && (!is_matmul || form.rights.size() > 1)))
        continue;
      // Dot products fetch ahead in their right operand, so that should be the larger one.
      if (kind == BlockKind::Dot && form.rights.size() == 1 &&
          is_swapped != (form.rows() > form.columns()))
        continue;
      for (const RightPlace right : {RightPlace::InPlace, RightPlace::Panels}) {
        const Route route = plan(alone, is_swapped, kind, right);
        // Another route means other code, which a small gain is not worth.
        const bool is_other_code = is_swapped != best.is_swapped || kind != best.blocks.kind;
        if (route.cycles + (is_other_code ? 0.03 * route.cycles + kCyclesWorthOtherCode : 0) <
            best.cycles)
          best = route;
      }
    }
  }
  return machine.threads == 1 ? best : plan(machine, best.is_swapped, best.blocks.kind, best.right);
}

Route packed_route(const ProductForm& form, const Machine& machine) {
  return RoutePlanner(form, machine, BlockKind::Outer, RightPlace::Packed, false).plan();
}

double epilogue_cost(const ir::FusedProduct& product) {
  if (is_plain_store(product.epilogue, product.shape)) return 0;
  return program_cost(product.epilogue, real(ir::element_count(product.shape)),
                      product.shape.back());
}

double product_cost(const ProductForm& form, int vector_bytes) {
  constexpr double kMultiplyAdd = 0.2, kMatrix = 1500, kTap = 30, kCopy = 3;
  const ir::FusedProduct& product = *form.product;
  const std::int64_t lanes = vector_bytes / bytes_of(product.dtype);
  const std::int64_t rows = form.rows(), columns = form.columns(), depth = form.depth();
  // Whichever of the three axes fills the vectors best. A convolution has no choice.
  double padded = real(rows) * real(ir::round_up(columns, lanes)) * real(depth);
  if (!product.convolution) {
    padded = std::min(
        {padded * (rows == 1 ? 2 : 1),
         real(ir::round_up(rows, lanes)) * real(std::max<std::int64_t>(columns, 2)) * real(depth),
         real(std::max(rows * columns, std::int64_t{6})) * real(depth + 4 * lanes)});
  }
  double cost = real(form.matrices) * kMultiplyAdd * padded * real(std::ssize(form.rights)) +
                real(form.matrices - 1) * kMatrix;
  // Each group copies for itself the windows that touch the padding, a tap at a time.
  if (form.has_windows && form.matrices > 1)
    cost += real(form.matrices) * real(rows) *
            (kTap * real(depth) / real(form.left.run) + kCopy * real(depth));
  const auto add_side = [&](const Side& side, std::int64_t other_lines) {
    if (side.buffer != ir::kNoBuffer) return;
    cost += program_cost(*side.factor->program,
                         real(form.matrices) * real(side.lines * depth) *
                             real(ir::ceil_div<std::int64_t>(other_lines, 128)),
                         side.factor->layout.shape.back());
  };
  add_side(form.left, columns);
  for (const Side& side : form.rights) add_side(side, ir::ceil_div<std::int64_t>(rows, 2));
  return cost + epilogue_cost(product);
}

}  // namespace lazuli::cpu
