#include "frontend/ops/contraction_order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

namespace lazuli::frontend {
namespace {

using Order = std::vector<std::pair<std::size_t, std::size_t>>;

// A search of all orders takes 3^n steps, each as long as so many multiply-adds.
constexpr std::size_t kMostSearched = 10;
constexpr double kCostOfStep = 500;
// Storing an element, and loading it again, takes as long as this many multiply-adds.
constexpr double kCostOfElement = 16;

double elements(const LetterSet& letters, std::span<const double> sizes) {
  double count = 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) count *= letters[i] ? sizes[i] : 1;
  return count;
}

// Finds the cheapest way to contract each subset of the operands, from the smaller ones up.
class Search {
 public:
  Search(const std::vector<LetterSet>& operands, const LetterSet& result,
         std::span<const double> sizes)
      : subsets_(std::size_t{1} << operands.size()) {
    const unsigned all = subsets_.size() - 1;
    std::vector<LetterSet> letters(subsets_.size());
    for (unsigned set = 1; set <= all; ++set)
      letters[set] = letters[set & (set - 1)] | operands[std::countr_zero(set)];
    for (unsigned set = 1; set <= all; ++set) {
      Subset& best = subsets_[set];
      if (std::has_single_bit(set)) {
        best.kept = letters[set];
        continue;
      }
      best.kept = letters[set] & (result | letters[all ^ set]);
      const double stored = kCostOfElement * elements(best.kept, sizes);
      for (unsigned part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
        const Subset &a = subsets_[set ^ part], &b = subsets_[part];
        const double cost = a.cost + b.cost + stored + elements(a.kept | b.kept, sizes);
        if (best.part == 0 || cost <= best.cost) best = {best.kept, cost, part};
      }
    }
    for (std::size_t i = 0; i < operands.size(); ++i) list_.push_back(1U << i);
  }

  void append_to(Order& order) { append(subsets_.size() - 1, order); }

 private:
  struct Subset {
    LetterSet kept;
    double cost = 0;
    unsigned part = 0;  // It is contracted last, with the rest.
  };

  void append(unsigned set, Order& order) {
    const unsigned part = subsets_[set].part;
    if (part == 0) return;
    append(set ^ part, order);
    append(part, order);
    const auto a = std::ranges::find(list_, part), b = std::ranges::find(list_, set ^ part);
    order.emplace_back(std::min(a, b) - list_.begin(), std::max(a, b) - list_.begin());
    *std::min(a, b) = set;
    list_.erase(std::max(a, b));
  }

  std::vector<Subset> subsets_;
  std::vector<unsigned> list_;  // The subset in each place.
};

// The pair that shrinks the operands most, among those that share a letter if any do. Returns its
// multiply-adds.
double contract_greedily(std::vector<LetterSet>& operands, const LetterSet& result,
                         std::span<const double> sizes, Order& order) {
  LetterSet once = result, twice, thrice;
  for (const LetterSet& letters : operands) {
    thrice |= twice & letters;
    twice |= once & letters;
    once |= letters;
  }
  const auto kept = [&](const LetterSet& a, const LetterSet& b) {
    return ((a ^ b) & twice) | (a & b & thrice);
  };
  std::tuple best(true, HUGE_VAL, HUGE_VAL, std::size_t{0}, std::size_t{1});
  for (std::size_t second = 1; second < operands.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      const LetterSet &a = operands[first], &b = operands[second];
      const double growth = elements(kept(a, b), sizes) - elements(a, sizes) - elements(b, sizes);
      best =
          std::min(best, std::tuple((a & b).none(), growth, elements(a | b, sizes), first, second));
    }
  }
  const auto [first, second] = order.emplace_back(std::get<3>(best), std::get<4>(best));
  operands[first] = kept(operands[first], operands[second]);
  operands.erase(operands.begin() + static_cast<std::ptrdiff_t>(second));
  return std::get<2>(best);
}

}  // namespace

Order order_contractions(std::vector<LetterSet> operands, const LetterSet& result,
                         std::span<const double> sizes) {
  Order order;
  double work = 0;
  for (std::vector<LetterSet> left = operands; left.size() > 1;)
    work += contract_greedily(left, result, sizes, order);
  if (work < kCostOfStep * std::pow(3, std::min(operands.size(), kMostSearched))) return order;
  order.clear();
  while (operands.size() > kMostSearched) contract_greedily(operands, result, sizes, order);
  Search(operands, result, sizes).append_to(order);
  return order;
}

}  // namespace lazuli::frontend
