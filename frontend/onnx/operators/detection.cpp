// Choosing among boxes that overlap. The data decides how many remain, so this runs on the host.
#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

// In float32, so that an overlap which is just at the threshold counts as it does elsewhere.
struct Interval {
  float low = 0, high = 0;

  static Interval between(float a, float b) { return {std::min(a, b), std::max(a, b)}; }
  static Interval around(float centre, float size) {
    return {centre - size / 2, centre + size / 2};
  }
  [[nodiscard]] float length() const { return std::max(high - low, 0.0F); }
  [[nodiscard]] Interval within(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
};

struct Box {
  Interval first, second;

  [[nodiscard]] float area() const { return first.length() * second.length(); }
};

// Their intersection over their union.
float overlap(const Box& a, const Box& b) {
  const float shared = Box{a.first.within(b.first), a.second.within(b.second)}.area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

std::vector<Box> boxes_of(const Call& call) {
  const std::vector<float> numbers = call.evaluated(0).to_vector<float>();
  const auto interval = call.flag("center_point_box") ? Interval::around : Interval::between;
  std::vector<Box> boxes;
  for (std::size_t i = 0; i < numbers.size(); i += 4)
    boxes.push_back(
        {interval(numbers[i], numbers[i + 2]), interval(numbers[i + 1], numbers[i + 3])});
  return boxes;
}

struct Limits {
  std::int64_t count = 0;
  float overlap = 0;
  std::optional<float> score;
};

// The best boxes first, without those that overlap a better one which remains.
Shape survivors(std::span<const Box> boxes, std::span<const float> scores, const Limits& limits) {
  Shape candidates, kept;
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (limits.score ? scores[i] > *limits.score : !std::isnan(scores[i])) candidates.push_back(i);
  }
  // A heap, since the limit is often reached after a few of them.
  const auto is_worse = [&](std::int64_t a, std::int64_t b) {
    return scores[a] != scores[b] ? scores[a] < scores[b] : a > b;
  };
  std::ranges::make_heap(candidates, is_worse);
  while (!candidates.empty() && std::ssize(kept) < limits.count) {
    std::ranges::pop_heap(candidates, is_worse);
    const std::int64_t next = candidates.back();
    candidates.pop_back();
    const auto hides = [&](std::int64_t i) {
      return overlap(boxes[i], boxes[next]) > limits.overlap;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(next);
  }
  return kept;
}

NDArray suppress(Call& call) {
  const Shape shape = call.shape(1);  // Images, classes and boxes.
  if (shape.size() != 3 || call.shape(0) != Shape{shape[0], shape[2], 4})
    fail("the boxes ", call.shape(0), " do not fit the scores ", shape);
  Limits limits;
  if (call.has(2)) limits.count = call.integer(2);
  if (call.has(3)) limits.overlap = static_cast<float>(call.real(3));
  if (call.has(4)) limits.score = static_cast<float>(call.real(4));
  if (!(limits.overlap >= 0 && limits.overlap <= 1))
    fail("the iou_threshold must be from 0 to 1, not ", limits.overlap);

  const std::vector<Box> boxes = boxes_of(call);
  const std::vector<float> scores = call.evaluated(1).to_vector<float>();
  const std::int64_t count = shape[2];
  Shape chosen;
  for (std::int64_t row = 0; row * count < std::ssize(scores); ++row) {
    const std::int64_t image = row / shape[1];
    for (const std::int64_t box : survivors(std::span(boxes).subspan(image * count, count),
                                            std::span(scores).subspan(row * count, count), limits))
      std::ranges::copy(std::array{image, row % shape[1], box}, std::back_inserter(chosen));
  }
  return array(chosen, {std::ssize(chosen) / 3, 3});
}

}  // namespace

Family detection_operators() { return {{"NonMaxSuppression", suppress, "center_point_box"}}; }

}  // namespace lazuli::onnx
