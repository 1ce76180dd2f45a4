// Runs a matmul or a convolution as generated code. A task is one tile of the result: it sums the
// tile, and runs the epilogue on it.
#include <algorithm>
#include <cmath>

#include "backends/cpu/copy_tile.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/tile_sums.hpp"
#include "ir/message.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// The epilogue is called on about this many sums at once, or on this many rows if it transposes.
constexpr std::int64_t kEpilogueElements = 3072;
constexpr std::int64_t kTransposedRows = 48;
// Smaller weights stay in the cache, where their layout hardly matters.
constexpr std::size_t kSmallestKept = std::size_t{16} << 10;
// Larger ones get a second copy only if they have so few rows that reading them is much of the
// work, and never if they are a loaded model's.
constexpr std::size_t kLargestSecondCopy = std::size_t{32} << 20;
constexpr std::int64_t kManyRows = 96;
constexpr std::int64_t kPieceRows = 12;
constexpr std::int64_t kMostPieces = 8;

// A product on one route.
class RoutedProduct {
 public:
  RoutedProduct(const ProductForm& form, const Route& route, const CodeGenerator& generator)
      : form_(route.is_swapped ? form.swapped() : form),
        product_(*form.product),
        route_(route),
        sums_(form_, route_, generator, worker_),
        element_bytes_(bytes_of(product_.dtype)),
        down_(ir::ceil_div(form_.rows(), route.tile_rows)),
        across_(ir::ceil_div(form_.columns(), route.tile_columns)),
        tiles_(route.is_triangular ? down_ * (down_ + 1) / 2 : down_ * across_) {
    const bool finishes_whole_tiles = route.parts > 1 || route.is_triangular;
    if (!finishes_whole_tiles && !route.is_swapped &&
        is_plain_store(product_.epilogue, product_.shape))
      return;
    epilogue_.emplace(product_.epilogue, product_.shape, form_.column_axes, generator);
    if (route.is_triangular && down_ > 1)
      mirrored_.emplace(product_.epilogue, product_.shape, form_.row_axes, generator);
    epilogue_scratch_ = worker_.reserve(
        std::max(epilogue_->scratch_bytes(), mirrored_ ? mirrored_->scratch_bytes() : 0));
    std::int64_t rows = route.tile_rows;
    if (!finishes_whole_tiles) {
      batch_ = epilogue_->transposes()
                   ? kTransposedRows
                   : ir::round_up(std::max<std::int64_t>(kEpilogueElements / route.tile_columns, 1),
                                  kTallestBlock);
      if (route.slabs.count() == 1) rows = std::min(rows, batch_ + kShortRest);
    }
    pitch_ = padded_row_bytes(route.tile_columns, product_.dtype);
    spacing_ = rows * pitch_;
    if (route.parts == 1) tile_ = worker_.reserve(tile_bytes());
  }

  void run(const ProductInputs& inputs, std::byte* scratch) const {
    const auto own = [&](int worker) { return scratch + worker * worker_.bytes(); };
    for (int worker = 0; worker < route_.threads; ++worker) sums_.forget(own(worker));
    const std::int64_t tiles = form_.matrices * tiles_, parts = route_.parts;
    if (parts == 1) {
      runtime::parallel_for(
          tiles * pieces_, route_.threads,
          [&](std::int64_t begin, std::int64_t end, int worker) {
            run_pieces(inputs, begin, end, own(worker));
          },
          pieces_);
      return;
    }
    const auto partial = [&](std::int64_t number, std::int64_t part) {
      return Tiles{{own(route_.threads) + (number * parts + part) * tile_bytes(), pitch_},
                   spacing_};
    };
    runtime::parallel_for_each(tiles * parts, route_.threads, [&](std::int64_t task, int worker) {
      ProductTile tile = tile_at(task % tiles);
      const std::int64_t part = task / tiles, first = tile.slabs.count * part / parts;
      tile.slabs = {first, tile.slabs.count * (part + 1) / parts - first};
      sums_.sum(inputs, tile, partial(task % tiles, part), own(worker));
    });
    runtime::parallel_for_each(tiles, route_.threads, [&](std::int64_t number, int worker) {
      const ProductTile tile = tile_at(number);
      for (std::int64_t part = 1; part < parts; ++part) {
        for (std::int64_t i = 0; i < std::ssize(form_.rights); ++i) {
          add_sums(partial(number, 0)[i], partial(number, part)[i], tile.rows.count,
                   tile.columns.count, product_.dtype);
        }
      }
      finish_whole(inputs.buffers, tile, partial(number, 0), own(worker));
    });
  }

  [[nodiscard]] std::size_t scratch_bytes() const {
    return route_.threads * worker_.bytes() +
           (route_.parts > 1 ? form_.matrices * tiles_ * route_.parts * tile_bytes() : 0);
  }
  void prepare() const { sums_.multiplier().prepare(); }
  [[nodiscard]] const std::deque<PackedWeights>& weights() const { return sums_.weights(); }

  [[nodiscard]] std::string implementation() const {
    constexpr std::array kPlaces{"in place", "packed by tiles", "packed once"};
    const DType narrow = route_.blocks.b_dtype;
    return cat(route_.blocks.kind == BlockKind::Dot ? "dot products" : "blocks", " of ",
               sums_.multiplier().block_size(), " over tiles of ", route_.tile_rows, " x ",
               route_.tile_columns, route_.is_triangular ? " of the upper half" : "",
               route_.parts > 1 ? cat(", summed in ", route_.parts, " parts") : "", ", the ",
               route_.is_swapped ? "left" : "right", " operand ",
               kPlaces[static_cast<std::size_t>(route_.right)],
               route_.fetches_right ? " and fetched ahead" : "",
               narrow != product_.dtype ? cat(" as ", narrow) : "", ", ",
               describe_team(route_.threads));
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const {
    return sums_.code(form) + (epilogue_ ? epilogue_->code(form) : "");
  }

 private:
  [[nodiscard]] std::size_t tile_bytes() const { return form_.rights.size() * spacing_; }

  [[nodiscard]] ProductTile tile_at(std::int64_t number) const {
    const std::int64_t matrix = number / tiles_;
    std::int64_t down = 0, across = number % tiles_;
    if (route_.is_triangular) {
      while (across >= down_ - down) across -= down_ - down++;
      across += down;
    } else if (tiles_ > 1) {
      down = route_.columns_first ? across % down_ : across / across_;
      across = route_.columns_first ? across / down_ : across % across_;
    }
    return {matrix,
            part_of(form_.rows(), route_.tile_rows, down),
            part_of(form_.columns(), route_.tile_columns, across),
            {0, slabs_},
            route_.is_triangular && down == across};
  }

  void finish(const TileProgram& epilogue, Buffers buffers, const ProductTile& tile,
              Range some_rows, const Tiles& sums, std::byte* scratch) const {
    const auto [rows, columns] = form_.in_result(tile.matrix, some_rows, tile.columns);
    epilogue.run(buffers, rows, columns, sums, scratch + epilogue_scratch_);
  }

  void finish_whole(Buffers buffers, const ProductTile& tile, const Tiles& sums,
                    std::byte* scratch) const {
    const std::int64_t strip = sums_.multiplier().strip(), pitch = pitch_ / element_bytes_;
    for (std::int64_t first = strip; tile.is_diagonal && first < tile.rows.count; first += strip) {
      copy_tile({sums[0].from(first).data, pitch, 1},
                {sums[0].from(0, first * element_bytes_).data, 1, pitch},
                std::min(strip, tile.rows.count - first), first, element_bytes_);
    }
    finish(*epilogue_, buffers, tile, tile.rows, sums, scratch);
    if (route_.is_triangular && !tile.is_diagonal)
      finish(*mirrored_, buffers, tile, tile.rows, sums, scratch);
  }

  void run_pieces(const ProductInputs& inputs, std::int64_t begin, std::int64_t end,
                  std::byte* scratch) const {
    for (std::int64_t number = begin / pieces_; number * pieces_ < end; ++number) {
      ProductTile tile = tile_at(number);
      const auto row_at = [&](std::int64_t piece) {
        piece -= number * pieces_;
        return piece >= pieces_ ? tile.rows.count
                                : tile.rows.count / kTallestBlock *
                                      std::max<std::int64_t>(piece, 0) / pieces_ * kTallestBlock;
      };
      tile.rows = {tile.rows.first + row_at(begin), row_at(end) - row_at(begin)};
      if (tile.rows.count > 0) run_tile(inputs, tile, scratch);
    }
  }

  void run_tile(const ProductInputs& inputs, const ProductTile& tile, std::byte* scratch) const {
    if (!epilogue_) {
      const auto [rows, columns] = form_.in_result(tile.matrix, tile.rows, tile.columns);
      const Sums result{inputs.buffers.back().data, product_.shape.back() * element_bytes_};
      sums_.sum(inputs, tile, {result.from(rows.first, columns.first * element_bytes_)}, scratch);
      return;
    }
    const Tiles sums{{scratch + tile_, pitch_}, spacing_};
    if (route_.is_triangular) {
      sums_.sum(inputs, tile, sums, scratch);
      finish_whole(inputs.buffers, tile, sums, scratch);
      return;
    }
    const auto finish_rows = [&](Range rows, const Tiles& complete) {
      finish(*epilogue_, inputs.buffers, tile, rows, complete, scratch);
    };
    sums_.sum(inputs, tile, sums, scratch, batch_, std::cref(finish_rows));
  }

  ProductForm form_;
  const ir::FusedProduct& product_;
  Route route_;
  ScratchLayout worker_;
  TileSums sums_;
  std::int64_t element_bytes_;
  std::int64_t down_;
  std::int64_t across_;
  std::int64_t tiles_;  // In one matrix.
  std::int64_t slabs_ = route_.slabs.count();
  // The last tiles of a thread are cut into pieces, some of which another thread may take. That is
  // too dear if each piece would copy the right operand again.
  std::int64_t pieces_ =
      route_.is_triangular || (route_.right == RightPlace::Panels && slabs_ > 1)
          ? 1
          : std::clamp<std::int64_t>(route_.tile_rows / kPieceRows, 1, kMostPieces);
  std::optional<TileProgram> epilogue_;  // Without one, the blocks write the result themselves.
  std::optional<TileProgram> mirrored_;  // The same, for a tile's mirror image.
  std::int64_t batch_ = 0;
  std::int64_t pitch_ = 0;
  std::int64_t spacing_ = 0;
  std::size_t epilogue_scratch_ = 0;
  std::size_t tile_ = 0;
};

// Whether weights are packed is known only once they are bound, so there may be a route for each
// case.
class ProductKernel final : public runtime::Kernel {
 public:
  ProductKernel(ir::FusedProduct product, const CodeGenerator& generator, const Machine& machine)
      : product_(std::move(product)), form_(product_) {
    const auto can_pack = [&](const Side& side) {
      return side.buffer != ir::kNoBuffer && side.stored == form_.rights[0].stored &&
             (product_.convolution ||
              (form_.matrices == 1 &&
               side.lines * side.depth() * itemsize(side.stored) >= kSmallestKept));
    };
    Route plain = plain_route(form_, machine);
    if (!form_.is_symmetric && std::ranges::all_of(form_.rights, can_pack)) {
      const Route route = packed_route(form_, machine);
      if (route.cycles <= 1.25 * plain.cycles) packed_.emplace(form_, route, generator);
      keeps_bits_ = plain.blocks.kind == route.blocks.kind && plain.slabs == route.slabs &&
                    plain.parts == route.parts;
      plain.is_spare = packed_.has_value();
    }
    plain_.emplace(form_, plain, generator);
  }

  void run(Buffers buffers, const runtime::Block& scratch) const override {
    ProductInputs inputs{buffers};
    detail::SmallVector<std::shared_ptr<const runtime::Storage>, 2> kept;
    for (std::size_t i = 0; packed_ && i < form_.rights.size(); ++i) {
      const PackedWeights& weights = packed_->weights()[i];
      const runtime::Buffer& buffer = buffers[form_.rights[i].buffer];
      // Each call must give the same bits, so a route with other sums is taken always or never.
      if (buffer.storage == nullptr || (!keeps_bits_ && !buffer.is_constant) ||
          (weights.bytes() > kLargestSecondCopy && !deserves_large_copy(*buffer.storage))) {
        continue;
      }
      kept.push_back(weights.kept(buffers, buffer.is_constant));
      inputs.are_packs_cached =
          buffer.is_reread && !exceeds_cache(4.0 * static_cast<double>(weights.bytes()));
      if (kept.back()) inputs.packs.push_back(kept.back()->data());
    }
    was_packed_.store(inputs.packs.size() == form_.rights.size(), std::memory_order_relaxed);
    if (inputs.packs.size() == form_.rights.size()) {
      packed_->run(inputs, scratch.data());
      return;
    }
    for (const Side& side : form_.rights) {
      if (packed_ && buffers[side.buffer].storage != nullptr)
        buffers[side.buffer].storage->keep_contents();
    }
    plain_->prepare();
    plain_->run(inputs, scratch.data());
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return std::max(plain_->scratch_bytes(), packed_ ? packed_->scratch_bytes() : 0);
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return packed_ && std::ranges::any_of(packed_->weights(), [&](const PackedWeights& weights) {
             return weights.is_only_reader(product_, buffer);
           });
  }
  [[nodiscard]] std::string implementation() const override { return latest().implementation(); }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return latest().code(form);
  }

 private:
  [[nodiscard]] bool deserves_large_copy(const runtime::Storage& storage) const {
    return storage.is_weight() || (form_.rows() < kManyRows && !storage.is_kept_weight());
  }
  [[nodiscard]] const RoutedProduct& latest() const { return was_packed_ ? *packed_ : *plain_; }

  ir::FusedProduct product_;
  ProductForm form_;
  std::optional<RoutedProduct> plain_;
  std::optional<RoutedProduct> packed_;
  bool keeps_bits_ = false;
  mutable std::atomic<bool> was_packed_{false};  // In the latest run. Only reports read it.
};

}  // namespace

KernelPtr make_product_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                              const Machine& machine) {
  return std::make_unique<ProductKernel>(std::move(product), generator, machine);
}

}  // namespace lazuli::cpu
