// The caller's flush-to-zero and rounding modes change no result, and stay as they were.
#include <xmmintrin.h>

#include <thread>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using FloatModes = OnEveryDevice;

constexpr unsigned kFlush = 0x8040, kDown = 0x2000, kUp = 0x4000, kStatusFlags = 0x3F;

std::vector<std::vector<std::byte>> results(const NDArray& tiny, const NDArray& x) {
  const NDArray matrix = reshape(tiny(Slice{0, 256 * 256}), {256, 256});
  const auto third =
      compile([](const NDArray& y, const NDArrayOrScalar& s) { return y * (s / 3); });
  const Graph graph = Graph::parse(Graph::of({x(Slice{0, 4}) * 1e-39}).text(),
                                   Graph::of({x(Slice{0, 4}) * 1e-39}).tensors());
  std::vector<std::vector<std::byte>> bytes;
  for (const NDArray& result :
       {tiny * 2, tiny > 0, x / 3, x * 0.1 + 0.7, sum(x), exp(x - 90), x.astype(DType::Float16),
        matmul(matrix, evaluated(ones({256, 256}))), sort(tiny(Slice{0, 64})), cumsum(x),
        third(x, 0.1), full({2}, 1e-39), linspace(0, 0.1, 7), graph({})[0]})
    bytes.push_back(result.to_bytes());
  const std::string text = to_string(tiny(Slice{0, 3})) + graph.text();
  const std::span characters = std::as_bytes(std::span(text));
  bytes.emplace_back(characters.begin(), characters.end());
  return bytes;
}

TEST_P(FloatModes, ChangeNoResult) {
  set_thread_count(2);
  const NDArray x = noise(1, {1 << 17}), tiny = evaluated(abs(x) * 1e-39);
  const auto expected = results(tiny, x);
  for (const unsigned bits : {kFlush, kDown, kUp}) {
    clear_caches();
    // A new thread starts new workers, which inherit its mode.
    std::jthread([&] {
      const unsigned mode = (_mm_getcsr() | bits) & ~kStatusFlags;
      _mm_setcsr(mode);
      const auto actual = results(tiny, x);
      for (std::size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(actual[i] == expected[i]) << "result " << i << " in mode " << bits;
      EXPECT_ANY_THROW(std::ignore = take(x, array({-999999})));
      EXPECT_EQ(_mm_getcsr() & ~kStatusFlags, mode);
    }).join();
  }
}

RUN_ON_EVERY_DEVICE(FloatModes);

}  // namespace
}  // namespace lazuli::testing
