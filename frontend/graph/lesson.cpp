#include "frontend/graph/lesson.hpp"

#include <algorithm>

namespace lazuli::frontend {
namespace {

// No size is as large as the number of a constant, so the two are never taken for one.
constexpr std::int64_t kInput = 2 * ir::kMaxElements;
constexpr std::int64_t kFirstConstant = kInput + 1;

}  // namespace

Lesson::Lesson(const Member& sketch, const Constants& sketch_constants, State whole)
    : whole_(std::move(whole)), member_(whole_->module.graph) {
  Numbers numbers = sketch.numbers;
  std::vector<Known> first;
  append(numbers, sketch_constants, first);
  numbers.insert(numbers.end(), member_.numbers.begin(), member_.numbers.end());
  append(numbers, whole_->constants, first);
  known_ = std::move(first);
  family_.emplace(std::move(numbers));
}

void Lesson::append(Numbers& numbers, const Constants& constants,
                    std::vector<Known>& others) const {
  const std::size_t first = known_.size();
  const auto find = [&](const auto& matches) {
    const std::size_t old = std::ranges::find_if(known_, matches) - known_.begin();
    return old < first ? old : first + (std::ranges::find_if(others, matches) - others.begin());
  };
  for (const std::shared_ptr<runtime::Storage>& constant : constants) {
    if (!constant) {
      numbers.push_back(kInput);
      continue;
    }
    const Known own{constant, constant->is_weight() || constant->place() != nullptr};
    std::size_t place = find([&](const Known& other) { return other.storage == constant; });
    if (place == first + others.size() && !own.is_weight) {
      place = find([&](const Known& other) {
        return !other.is_weight && other.storage->bytes() == constant->bytes() &&
               std::ranges::equal(other.storage->contents(), constant->contents());
      });
    }
    if (place == first + others.size()) others.push_back(own);
    numbers.push_back(kFirstConstant + static_cast<std::int64_t>(place));
  }
}

std::optional<Lesson> Lesson::after(const Member& sketch, const Constants& sketch_constants,
                                    const State& whole) const {
  const Member member(whole->module.graph);
  if (member.structure != member_.structure) return std::nullopt;
  Numbers numbers = sketch.numbers;
  std::vector<Known> others;
  append(numbers, sketch_constants, others);
  numbers.insert(numbers.end(), member.numbers.begin(), member.numbers.end());
  append(numbers, whole->constants, others);
  Lesson next = *this;
  next.family_ = family_->widened(numbers);
  return next;
}

std::optional<Lesson::Whole> Lesson::apply(const Member& sketch, const Constants& constants) const {
  Numbers numbers = sketch.numbers;
  std::vector<Known> others;
  append(numbers, constants, others);
  std::optional<Numbers> rest = family_->rest_after(numbers);
  if (!rest) return std::nullopt;
  Whole whole{std::move(*rest), {}};
  whole.constants.reserve(whole_->constants.size());
  for (const std::int64_t number : std::span(whole.numbers).subspan(member_.numbers.size())) {
    const std::int64_t place = number - kFirstConstant, other = place - std::ssize(known_);
    whole.constants.push_back(number == kInput ? nullptr
                              : other < 0      ? known_[place].storage
                                               : others[other].storage);
  }
  whole.numbers.resize(member_.numbers.size());
  return whole;
}

}  // namespace lazuli::frontend
