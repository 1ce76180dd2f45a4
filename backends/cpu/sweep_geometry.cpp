#include "backends/cpu/sweep_geometry.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace lazuli::cpu {
namespace {

using Kind = ir::Slot::Kind;

// More than rounding can move a position.
constexpr Position kMargin = 4;

// An access, in positions.
struct Path {
  Path(const ir::LoopProgram& program, const ir::Access& access, DType dtype, std::size_t bytes) {
    const double element =
        static_cast<double>(kCircle * itemsize(dtype)) / static_cast<double>(bytes);
    std::int64_t low = access.offset, high = access.offset + 1;
    for (std::size_t axis = 1; axis < program.axes.size(); ++axis) {
      const std::int64_t span = (program.axes[axis].extent - 1) * access.strides[axis];
      (span < 0 ? low : high) += span;
    }
    middle = element * static_cast<double>(low + high) / 2;
    half = element * static_cast<double>(high - low) / 2;
    if (!program.axes.empty()) step = element * static_cast<double>(access.strides[0]);
  }

  [[nodiscard]] Position reach(const SweptLaunch& launch) const {
    const double first = std::remainder(middle - launch.first_home, static_cast<double>(kCircle));
    const double last = first + (step - launch.home_step) * static_cast<double>(launch.extent - 1);
    return static_cast<Position>(
               std::min<double>(std::max(std::abs(first), std::abs(last)) + half, kCircle)) +
           kMargin;
  }

  double middle = 0;  // Of what the first index touches.
  double half = 0;
  double step = 0;
};

class Surveyor {
 public:
  Surveyor(const ir::Plan& body, const ir::LoopForm& form) : body_(body), form_(form) {
    for (const ir::Step& step : body.steps) {
      for (const ir::ValueId id : step.buffers) ++uses_[name_of(id)];
    }
    for (std::size_t j = 0; j < form.states; ++j) ++uses_[name_of(body.graph.outputs[j])];
  }

  // A result has the name of the state that it may overwrite. A sweep gives temporaries of each
  // place and size a buffer of their own.
  [[nodiscard]] std::uintptr_t name_of(ir::ValueId id) {
    ir::Slot slot = body_.slots[id];
    if (slot.kind == Kind::Result && body_.results[slot.index].donor)
      slot = {Kind::Input, *body_.results[slot.index].donor};
    const std::array key{static_cast<std::size_t>(slot.kind), slot.index, slot.arena,
                         slot.kind == Kind::Temporary ? bytes_of(id) : 0};
    const auto [known, is_new] = names_.try_emplace(key, sizes_.size());
    if (is_new) sizes_.push_back(bytes_of(id));
    is_consistent_ = is_consistent_ && sizes_[known->second] == bytes_of(id);
    return known->second;
  }

  [[nodiscard]] SweptLaunch survey(const ir::Step& step, const ir::LoopProgram& program) {
    std::vector<std::pair<Touch, Path>> paths;
    const auto add = [&](const ir::Access& access, DType dtype, bool is_write) {
      if (access.buffer == ir::kNoBuffer || !is_field(step.buffers[access.buffer])) return;
      paths.emplace_back(Touch{access.buffer, 0, is_write},
                         Path(program, access, dtype, bytes_of(step.buffers[access.buffer])));
    };
    for (const ir::Store& store : program.stores)
      add(program.accesses[store.access], program.instrs[store.value].dtype, true);
    for (const ir::Instr& instr : program.instrs) {
      if (instr.access >= 0) add(program.accesses[instr.access], instr.dtype, false);
    }
    SweptLaunch launch;
    if (!program.axes.empty()) launch.extent = program.axes[0].extent;
    if (!paths.empty()) {
      launch.first_home = paths[0].second.middle;
      launch.home_step = std::max(paths[0].second.step, 0.0);
    }
    for (auto& [touch, path] : paths) {
      touch.reach = path.reach(launch);
      launch.touches.push_back(touch);
    }
    return launch;
  }

  // Whether the values that share a buffer all fill it.
  [[nodiscard]] bool is_consistent() const { return is_consistent_; }
  [[nodiscard]] double bytes() const { return std::reduce(sizes_.begin(), sizes_.end(), 0.0); }

 private:
  [[nodiscard]] std::size_t bytes_of(ir::ValueId id) const { return body_.graph[id].bytes(); }

  // A row of a stack that only one launch touches has a new place in each step.
  [[nodiscard]] bool is_field(ir::ValueId id) {
    const ir::Slot& slot = body_.slots[id];
    if (slot.kind == Kind::Input) return form_.is_state(slot.index);
    if (slot.kind != Kind::Result) return slot.kind == Kind::Temporary;
    return uses_[name_of(id)] > 1 ||
           std::ranges::none_of(body_.graph.outputs,
                                [&](ir::ValueId output) { return body_.slots[output] == slot; });
  }

  const ir::Plan& body_;
  ir::LoopForm form_;
  std::map<std::array<std::size_t, 4>, std::uintptr_t> names_;
  std::vector<std::size_t> sizes_;
  std::map<std::uintptr_t, int> uses_;
  bool is_consistent_ = true;
};

}  // namespace

std::int64_t SweptLaunch::index_at(Position position) const {
  const double distance = static_cast<double>(position) - first_home;
  if (distance <= 0) return 0;
  if (position >= kCircle || distance > home_step * static_cast<double>(extent)) return extent;
  return std::min(static_cast<std::int64_t>(std::ceil(distance / home_step)), extent);
}

std::optional<SweepGeometry> sweep_geometry(const ir::Plan& body, const ir::LoopForm& form) {
  Surveyor surveyor(body, form);
  SweepGeometry geometry;
  Lags lags;
  // As if an earlier step had written every field, up to the front.
  SweptLaunch earlier;
  earlier.touches.push_back({0, 0, true});
  for (const ir::Step& step : body.steps) {
    for (const ir::ValueId id : step.buffers)
      lags.add(earlier, [&](int /*buffer*/) { return surveyor.name_of(id); });
  }
  for (const ir::Step& step : body.steps) {
    const ir::LoopProgram* program = ir::loop_in(step.work);
    if (program == nullptr || program->has_rows() || program->has_fold() || program->has_lookup())
      return std::nullopt;
    geometry.launches.push_back(surveyor.survey(step, *program));
    lags.add(geometry.launches.back(),
             [&](int buffer) { return surveyor.name_of(step.buffers[buffer]); });
  }
  if (!surveyor.is_consistent()) return std::nullopt;
  geometry.step_lag = std::max(lags.most(), kMargin);
  geometry.bytes = surveyor.bytes();
  return geometry;
}

}  // namespace lazuli::cpu
