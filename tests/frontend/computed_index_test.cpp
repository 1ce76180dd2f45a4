// Indices and slices that start at a number known only when the graph runs.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Number = const NDArrayOrScalar&;

class ComputedIndex : public OnEveryDevice {
 protected:
  const NDArray x = evaluated(reshape(arange(24), {2, 3, 4}).astype(DType::Float32));
};
RUN_ON_EVERY_DEVICE(ComputedIndex);

TEST_P(ComputedIndex, ReadsAndWritesWhatAKnownOneDoes) {
  const auto forms = [](const NDArray& a, Number i, Number j) {
    return std::vector{a(i),
                       a(Slice{}, j),
                       a(i, j),
                       a(i, Slice{.step = -2}, j),
                       a(newaxis, 1, j, Slice{1, 3}),
                       a.at(i).set(-1),
                       a.at(Slice{}, j).set(arange(4)),
                       a.at(i, j, 2).set(-1),
                       a.at(Slice{.step = -1}, j).set(a(Slice{}, 0)),
                       a.at(ellipsis, Slice{0, 0}, j).set(5),
                       dynamic_slice(a, j, 1, -1),
                       dynamic_update_slice(a, zeros({1, 1, 4}), j, 1)};
  };
  const auto compiled = compile(forms);
  for (const auto [i, j] : {std::pair(1, 2), {-2, -1}, {0, -3}}) {
    const std::vector<NDArray> known = forms(x, i, j), traced = compiled(x, i, j);
    const std::vector<NDArray> lazy = forms(x, array(i), array(j));
    eval(known, lazy);
    for (std::size_t k = 0; k < known.size(); ++k) {
      EXPECT_TRUE(matches(traced[k], known[k])) << k;
      EXPECT_TRUE(matches(lazy[k], known[k])) << k;
    }
  }
}

TEST_P(ComputedIndex, IsCheckedAgainstItsOwnAxis) {
  const auto pick = compile([](const NDArray& a, Number i, Number j) { return a(i, j); });
  EXPECT_TRUE(fails_with([&] { pick(x, 0, 3); }, {"index 3", "size 3", "computed_index_test"}));
  EXPECT_TRUE(fails_with([&] { x.at(array(0), array(-4)).set(0); }, {"index -4"}));
  EXPECT_TRUE(fails_with([&] { x(array(std::uint64_t{UINT64_MAX}), 0); }, {"out of range"}));
  EXPECT_TRUE(fails_with([&] { x(array(0.5), 0); }, {"must be an integer"}));
}

TEST_P(ComputedIndex, SliceMustLieWhollyInRange) {
  const NDArray row = evaluated(array({5.0F, 6.0F, 7.0F}));
  const auto two = [](const NDArray& a, Number start) { return dynamic_slice(a, start, 2); };
  const auto compiled = compile(two);
  EXPECT_TRUE(holds(compiled(row, -2), {6, 7}));
  EXPECT_TRUE(holds(compiled(row, -3), {5, 6}));
  for (const int start : {2, -1, -4}) {
    EXPECT_TRUE(fails_with([&] { compiled(row, start); }, {"out of range"})) << start;
    EXPECT_TRUE(fails_with([&] { two(row, start); }, {"out of range"})) << start;
  }
  EXPECT_TRUE(fails_with([&] { dynamic_slice(row, 0, 4); }, {"does not fit"}));
}

}  // namespace
}  // namespace lazuli::testing
