// Segment sums and sparse products.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Segments : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(Segments);

TEST_P(Segments, SumRunsOfRowsOrRowsWithOneId) {
  const NDArray x = reshape(arange(10), {5, 2});
  EXPECT_TRUE(holds(segment_sum(x, array({1, 3, 3, 4})), {6, 8, 0, 0, 6, 7}));
  EXPECT_TRUE(holds(segment_sum(x > 2, array({0, 5})), {3, 4}));
  EXPECT_TRUE(holds(segment_sum(x, array({2, 0, 2, 0, 0}), 3), {16, 19, 0, 0, 4, 6}));
  EXPECT_TRUE(holds(segment_sum(zeros({0}), array({0, 0})), {0}));
  EXPECT_EQ(segment_sum(x, array({2})).shape(), (Shape{0, 2}));
}

TEST_P(Segments, LongSumsOfFloat32DoNotDrift) {
  const NDArray terms = full({100000, 2}, 0.1F), ids = zeros({100000}, DType::Int64);
  EXPECT_TRUE(holds(segment_sum(terms, array({0, 100000})), {10000, 10000}));
  EXPECT_TRUE(holds(segment_sum(terms, ids, 1), {10000, 10000}));
  EXPECT_TRUE(holds(bincount(ids, terms(Slice{}, 0)), {10000}));
}

TEST_P(Segments, RefuseOffsetsThatFallOrPassAnEnd) {
  const auto sums = [](const NDArray& offsets) { return segment_sum(ones({4}), offsets); };
  for (const NDArray& bad : {array({0, 3, 2}), array({-1, 0, 2}), array({0, 1, 5})}) {
    EXPECT_TRUE(fails_with([&] { sums(bad); }, {"sparse_test.cpp", "must not fall"}));
    EXPECT_TRUE(fails_with([&] { compile(sums)(bad); }, {"must not fall"}));
    EXPECT_THROW(vmap(sums)(stack({array({0, 1, 2}), bad, array({2, 3, 4})})), Error);
  }
  const auto times = compile([](const CsrMatrix& a) { return matmul(a, ones({3})); });
  EXPECT_TRUE(fails_with([&] { times(CsrMatrix{ones({2}), array({0, 3}), array({0, 2})}); },
                         {"index 3 is out of range"}));
}

TEST_P(Segments, MultiplyASparseMatrixAsItsDenseFormDoes) {
  const NDArray all = round(noise(1, {300, 90}) * 2),
                dense = evaluated(where(abs(all) > 2, all, 0).at(7).set(0).at(9).set(1));
  const CsrMatrix a{dense(dense != 0), nonzero(dense)[1].astype(DType::Int32),
                    pad(cumsum(count_nonzero(dense, 1)), {{1, 0}})};
  for (const Shape& shape : {Shape{90}, Shape{90, 3}, Shape{90, 37}}) {
    const NDArray b = evaluated(
        round(noise(2, shape, shape.back() == 3 ? DType::Complex128 : DType::Float32) * 2));
    EXPECT_TRUE(matches(matmul(a, b), matmul(dense, b), {.ignores_sign_of_zero = true}));
  }
}

}  // namespace
}  // namespace lazuli::testing
