// Makes the numbers and the constants of a graph from those of its sketch: see
// frontend/onnx/sketch.hpp.
#pragma once

#include "frontend/driver/family.hpp"
#include "frontend/graph/graph_state.hpp"

namespace lazuli::frontend {

// How a whole graph's numbers and constants have followed those of its sketch.
class Lesson {
 public:
  using Constants = detail::GraphState::Constants;
  using State = std::shared_ptr<const detail::GraphState>;

  // A whole graph, for other sizes than its nodes have.
  struct Whole {
    Numbers numbers;
    Constants constants;
  };

  Lesson(const Member& sketch, const Constants& sketch_constants, State whole);

  // With one more example. Nothing if its whole graph has another structure.
  [[nodiscard]] std::optional<Lesson> after(const Member& sketch, const Constants& sketch_constants,
                                            const State& whole) const;
  // Nothing if the sketch's numbers have never varied in this way.
  [[nodiscard]] std::optional<Whole> apply(const Member& sketch, const Constants& constants) const;

  [[nodiscard]] const detail::GraphState& state() const { return *whole_; }
  [[nodiscard]] const Member& member() const { return member_; }

 private:
  struct Known {
    std::shared_ptr<runtime::Storage> storage;
    bool is_weight = false;  // Reading one would bring back the memory that it has given up.
  };

  // Gives each constant a number: its place among those that are known, and after them `others`.
  void append(Numbers& numbers, const Constants& constants, std::vector<Known>& others) const;

  State whole_;
  Member member_;
  std::vector<Known> known_;      // The constants of the first example.
  std::optional<Family> family_;  // Of the sketch's numbers and constants, and then the whole's.
};

}  // namespace lazuli::frontend
