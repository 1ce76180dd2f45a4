// An array that grows by concatenation is not copied each time.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-5, true};

class Growing : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(Growing);

// Each piece that is copied is a launch.
TEST_P(Growing, AlongTheFirstAxisCopiesOnlyNowAndThen) {
  const NDArray rows = noise(1, {200, 3});
  NDArray history = evaluated(rows(Slice{0, 2}));
  std::vector<NDArray> earlier;
  int copies = 0;
  for (std::int64_t i = 2; i < 200; ++i) {
    history = concatenate({history, rows(Slice{i, i + 1})});
    copies += launches({history}) - 1;
    if (i % 50 == 0) earlier.push_back(history);
  }
  EXPECT_LE(copies, 14);
  EXPECT_TRUE(matches(history, rows));
  for (const NDArray& old : earlier) EXPECT_TRUE(matches(old, rows(Slice{0, old.shape(0)})));
}

TEST_P(Growing, TwoWaysOrBeingOverwrittenLeavesTheOthersAsTheyWere) {
  NDArray stem = evaluated(arange(10) + 0);
  const auto longer = [](const NDArray& x, std::int64_t last) {
    return evaluated(concatenate({x, array({last})}));
  };
  for (std::int64_t i = 10; i < 13; ++i) stem = longer(stem, i);
  NDArray one = longer(stem, 13);
  const NDArray other = longer(stem, -1);
  EXPECT_TRUE(matches(one, arange(14)));
  eval(one = one * 2);
  EXPECT_TRUE(matches(stem, arange(13)));
  const NDArray again = longer(stem, 13);
  eval(stem = stem + 5);
  EXPECT_TRUE(matches(one, arange(14) * 2));
  EXPECT_TRUE(matches(again, arange(14)));
  EXPECT_TRUE(matches(other, where(arange(14) < 13, arange(14), -1)));
  EXPECT_TRUE(
      matches(evaluated(concatenate({again, array({std::int64_t{14}})})) * 3, arange(15) * 3));
  EXPECT_TRUE(matches(concatenate({again, array({std::int64_t{14}})}) * 3, arange(15) * 3));
  EXPECT_TRUE(matches(again, arange(14)));
}

std::vector<NDArray> decode(const NDArray& query, const NDArray& cache, const NDArray& more) {
  const NDArray longer = concatenate({cache, more}, 2);
  return {attention(query, longer, longer), longer};
}

TEST_P(Growing, ACacheOfKeysStaysInPlaceAndReadsInOrder) {
  const NDArray all = noise(1, {2, 3, 80, 16}), query = noise(2, {2, 6, 1, 16});
  const auto part = [&](std::int64_t first, std::int64_t last) {
    return evaluated(all(Slice{}, Slice{}, Slice{first, last}));
  };
  const std::array<std::function<decltype(decode)>, 2> ways{decode, compile(decode)};
  for (const auto& step : ways) {
    NDArray cache = part(0, 8), kept;
    std::map<std::uint64_t, int> steps_by_launches;
    for (std::int64_t i = 8; i < 80; ++i) {
      const NDArray more = part(i, i + 1);
      const auto before = stats().kernels_launched;
      const std::vector<NDArray> next = step(query, cache, more);
      eval(next[0]);
      ++steps_by_launches[stats().kernels_launched - before];
      cache = next[1];
      if (i == 30) kept = cache;
      if (i == 50) EXPECT_TRUE(matches(cache, part(0, 51)));
      if (i % 20 == 19)
        EXPECT_TRUE(matches(next[0], attention(query, part(0, i + 1), part(0, i + 1)), kRounding));
    }
    EXPECT_TRUE(
        matches(step(query, kept, part(0, 1))[1], concatenate({part(0, 31), part(0, 1)}, 2)));
    EXPECT_TRUE(matches(cache + 1, all + 1));
    EXPECT_TRUE(matches(kept, part(0, 31)));
    if (default_device() != Device::cpu()) continue;
    // The new keys, and attention. A third launch copies the old ones.
    EXPECT_GE(steps_by_launches[2], 62);
    EXPECT_GT(steps_by_launches[3], 0);
  }
}

TEST_P(Growing, IsCountedByItsScopeAndFreed) {
  const NDArray query = noise(2, {1, 2, 1, 16}), more = noise(3, {1, 2, 1, 16});
  const std::size_t before = stats().live_bytes;
  {
    const ResourceScope scope({.memory_limit = 1 << 20});
    NDArray cache = evaluated(zeros({1, 2, 9, 16}));
    const auto step = compile(decode);
    for (int i = 0; i < 3; ++i) cache = step(query, cache, more)[1];
    EXPECT_EQ(scope.live_bytes(), cache.size() * sizeof(float));
    EXPECT_EQ(cache.to_vector<float>().size(), 2 * 12 * 16);
    EXPECT_EQ(scope.live_bytes(), cache.size() * sizeof(float));
  }
  EXPECT_EQ(stats().live_bytes, before);
}

TEST_P(Growing, HeadsReadRepeatedKeysWhereTheyAre) {
  const NDArray query = noise(1, {2, 6, 3, 8}), keys = noise(2, {2, 2, 50, 8});
  const auto scores = [](const std::vector<NDArray>& v, bool interleaves) {
    const NDArray repeated = interleaves ? broadcast_to(expand_dims(v[1], 1), {2, 3, 2, 50, 8})
                                         : broadcast_to(expand_dims(v[1], 2), {2, 2, 3, 50, 8});
    return matmul(v[0], swapaxes(reshape(repeated, {2, 6, 50, 8}), 2, 3));
  };
  for (const bool interleaves : {false, true}) {
    const auto function = [&](const std::vector<NDArray>& v) { return scores(v, interleaves); };
    EXPECT_TRUE(agrees_with_reference(function, {query, keys}, kRounding));
    EXPECT_EQ(count(plan_text(function({query, keys})), ": float32[2,2,9,50]"),
              interleaves ? 0 : 1);
  }
}

}  // namespace
}  // namespace lazuli::testing
