// Recording evaluates pending work unasked once there is much of it. A transform puts that off
// until it has recorded all of its results. It holds every value of its function, so a plan for a
// part of the work would have to keep those, and could update none in place.
#pragma once

#include <initializer_list>
#include <span>

#include "lazuli/ndarray.hpp"

namespace lazuli::frontend {

class Deferral {
 public:
  Deferral();
  Deferral(const Deferral&) = delete;
  Deferral& operator=(const Deferral&) = delete;
  ~Deferral();

  // Whether an evaluation that is due must wait, because this thread has a Deferral.
  static bool postpones_evaluation();

  // If an evaluation was due, evaluates these results together.
  void catch_up(std::initializer_list<std::span<const NDArray>> results) const;

 private:
  bool is_due_ = false;
};

}  // namespace lazuli::frontend
