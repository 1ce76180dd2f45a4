// Where the launches of a stencil's step read and write, along the first axis of its fields.
//
// A position is a fraction of a buffer, so fields may differ in shape, as on a staggered grid.
// Positions lie on a circle, so a periodic border is as near to the first row as the second row is.
// Each index of a launch's first axis has a home there, and touches nothing beyond some reach.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/plan.hpp"

namespace lazuli::cpu {

using Position = std::int64_t;
inline constexpr Position kCircle = Position{1} << 40;

// Of a field, which is a buffer that some launch writes and another may touch.
struct Touch {
  int buffer = 0;  // Among those of the launch.
  Position reach = 0;
  bool is_write = false;
};

struct SweptLaunch {
  // The first index whose home is at or past the position.
  [[nodiscard]] std::int64_t index_at(Position position) const;

  std::int64_t extent = 1;
  double first_home = 0;
  double home_step = 0;
  std::vector<Touch> touches;
};

// How far each launch must stay behind the first, so that it finds what earlier ones have written,
// and overwrites nothing that they have yet to read.
class Lags {
 public:
  // `name_of(buffer)` is equal for equal fields.
  template <class Namer>
  Position add(const SweptLaunch& launch, const Namer& name_of) {
    Position lag = 0;
    for (const Touch& touch : launch.touches) {
      const Front& front = fronts_[name_of(touch.buffer)];
      const std::optional<Position> ahead = touch.is_write ? front.touched : front.written;
      if (ahead) lag = std::max(lag, *ahead + touch.reach);
    }
    for (const Touch& touch : launch.touches) {
      Front& front = fronts_[name_of(touch.buffer)];
      front.touched = std::max(front.touched, std::optional(lag + touch.reach));
      if (touch.is_write) front.written = std::max(front.written, std::optional(lag + touch.reach));
      most_ = std::max(most_, lag + touch.reach);
    }
    return lag;
  }

  // With the reach.
  [[nodiscard]] Position most() const { return most_; }

 private:
  struct Front {
    std::optional<Position> touched;
    std::optional<Position> written;
  };

  std::map<std::uintptr_t, Front> fronts_;
  Position most_ = 0;
};

struct SweepGeometry {
  std::vector<SweptLaunch> launches;
  Position step_lag = 0;  // No step adds more than this to `Lags::most`.
  double bytes = 0;       // Of all that one step touches.
};

// Nothing unless all launches of the body are elementwise loops along rows.
std::optional<SweepGeometry> sweep_geometry(const ir::Plan& body, const ir::LoopForm& form);

}  // namespace lazuli::cpu
