// The graphs that differ only in their numbers: extents, starts of windows, and whole constants,
// such as the count that a mean divides by.
//
// Nobody declares which of those vary. A number varies once it has been seen to, and numbers that
// have always been equal are taken for one size.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "frontend/driver/outline.hpp"
#include "runtime/cache.hpp"

namespace lazuli::frontend {

using Numbers = std::vector<std::int64_t>;

// A graph, taken apart.
struct Member {
  explicit Member(const ir::Graph& graph);
  Member(runtime::Key key, Numbers own) : structure(std::move(key)), numbers(std::move(own)) {}

  runtime::Key structure;
  Numbers numbers;
};

// The member with this graph's structure, and these numbers.
ir::Graph renumbered(ir::Graph graph, const Numbers& numbers);

class Family {
 public:
  // So far, nothing varies.
  explicit Family(Numbers first);

  // The value of each size. Nothing if the numbers vary in a way that they have not before.
  [[nodiscard]] std::optional<Numbers> sizes_in(const Numbers& numbers) const;
  // The numbers that follow these first ones. Nothing in the same case, or if some vary by
  // themselves.
  [[nodiscard]] std::optional<Numbers> rest_after(const Numbers& numbers) const;
  // The family in which they do vary in that way. It has no outlines yet.
  [[nodiscard]] Family widened(const Numbers& numbers) const;
  // A member's graph, with the recorder's given sizes in place of the numbers that vary.
  [[nodiscard]] ir::Graph with_sizes(ir::Graph graph) const;

  // The newest is first.
  [[nodiscard]] const auto& outlines() const { return outlines_; }
  void add(std::shared_ptr<const Outline> outline);

  [[nodiscard]] std::size_t cached_bytes() const;

 private:
  static constexpr int kFixed = -1;

  Numbers first_;
  std::vector<int> size_of_;  // For each number. Sizes are counted in the order that they appear.
  std::vector<std::shared_ptr<const Outline>> outlines_;
};

}  // namespace lazuli::frontend
