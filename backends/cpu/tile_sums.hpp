// Computes the sums of any tile of a product, along one route.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "backends/cpu/packed_weights.hpp"
#include "backends/cpu/product_route.hpp"
#include "backends/cpu/windows.hpp"

namespace lazuli::cpu {

struct ProductTile {
  std::int64_t matrix = 0;
  Range rows;
  Range columns;
  Range slabs;
  // Of a symmetric result: the strips that lie wholly below the diagonal are left out.
  bool is_diagonal = false;
};

// What one run of a product reads.
struct ProductInputs {
  Buffers buffers;
  detail::SmallVector<const std::byte*, 2> packs = {};  // For each right side, on a packed route.
  bool are_packs_cached = false;
};

class TileSums {
 public:
  TileSums(const ProductForm& form, const Route& route, const CodeGenerator& generator,
           ScratchLayout& scratch);

  // Each run calls this first, for each worker's scratch.
  void forget(std::byte* scratch) const;

  // Writes a tile of `sums` for each right side. As soon as `batch` more rows are complete, it
  // hands them to `finish`, while they are in the cache. With a single slab it then reuses their
  // place.
  using Finish = std::function<void(Range rows, const Tiles& sums)>;
  void sum(const ProductInputs& inputs, const ProductTile& tile, const Tiles& sums,
           std::byte* scratch, std::int64_t batch = 0, const Finish& finish = nullptr) const;

  [[nodiscard]] const Multiplier& multiplier() const { return multiplier_; }
  [[nodiscard]] const std::deque<PackedWeights>& weights() const { return weights_; }
  [[nodiscard]] std::string code(runtime::CodeForm form) const;

 private:
  const ProductForm& form_;
  const Route& route_;
  Multiplier multiplier_;
  std::optional<Windows> windows_;
  std::optional<LeftPanel> left_;
  std::deque<RightPanel> rights_;
  std::deque<PackedWeights> weights_;
};

}  // namespace lazuli::cpu
