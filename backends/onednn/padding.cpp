#include "backends/onednn/padding.hpp"

#include <cstring>
#include <set>

namespace lazuli::onednn {
namespace {

ir::Dims coordinates(std::int64_t position, const Shape& shape) {
  ir::Dims point = shape;
  for (std::size_t i = shape.size(); i-- > 0; position /= shape[i]) point[i] = position % shape[i];
  return point;
}

}  // namespace

bool all_finite(std::span<const std::byte> elements, DType dtype) {
  constexpr unsigned kExponent = 0x7F80;  // In the upper half of a float32, which is a bfloat16.
  const auto* halves = reinterpret_cast<const std::uint16_t*>(elements.data());
  const auto scan = [&]<std::size_t Step>() {
    unsigned found = 0;
#pragma omp simd reduction(| : found)
    for (std::size_t i = Step - 1; i < elements.size() / 2; i += Step)
      found |= (halves[i] & kExponent) == kExponent ? 1 : 0;
    return found == 0;
  };
  return dtype == DType::Float32 ? scan.operator()<2>() : scan.operator()<1>();
}

void add_nan_from_padding(const ir::Contraction& problem, const std::byte* weights,
                          std::byte* result) {
  const ir::Convolution& geometry = *problem.convolution;
  const std::size_t size = itemsize(problem.dtype);
  const std::int64_t channels = problem.shape.back();
  const std::int64_t count = ir::element_count(problem.b.shape);
  const Shape window =
      ir::part(problem.b.shape, problem.b.shape.size() - geometry.rank(), problem.b.shape.size());
  std::set<std::pair<std::int64_t, std::int64_t>> spoilt;  // A channel of the result, and a tap.
  for (std::int64_t i = 0; i < count; ++i) {
    if (!all_finite({weights + problem.b.position(i) * size, size}, problem.dtype))
      spoilt.emplace(i / (count / channels), i % ir::element_count(window));
  }

  const Shape places = ir::part(problem.shape, 0, geometry.rank() + 1);
  for (const auto& [channel, number] : spoilt) {
    const ir::Dims tap = coordinates(number, window);
    for (std::int64_t place = 0; place < ir::element_count(places); ++place) {
      const ir::Dims point = coordinates(place, places);
      for (std::size_t i = 0; i < tap.size(); ++i) {
        // With every bit set, it is a NaN of either type.
        if (!geometry.source(i, point[i + 1], tap[i], problem.a.shape[i + 2]))
          std::memset(result + (place * channels + channel) * size, 0xFF, size);
      }
    }
  }
}

}  // namespace lazuli::onednn
