// Every rank runs these, alone or under mpiexec.
#include "ranks.hpp"

namespace lazuli {
namespace {

TEST(Collectives, TakeEveryType) {
  for (const DType dtype : all_dtypes()) {
    SCOPED_TRACE(dtype);
    const auto typed = [&](const NDArray& x) { return x.astype(dtype).to_bytes(); };
    const NDArray x = array({own(), 0.0}).astype(dtype), sum = mpi::all_reduce(x);
    EXPECT_EQ(sum.dtype(), dtype);
    EXPECT_EQ(sum.to_bytes(), typed(array({total(), 0.0})));
    EXPECT_EQ(mpi::all_gather(x)(Slice{}, 0).to_bytes(), typed(arange(1, mpi::size() + 1)));
    EXPECT_EQ(mpi::broadcast(x, mpi::size() - 1).to_bytes(), typed(array({mpi::size(), 0})));
  }
}

TEST(Collectives, ReduceInEveryWay) {
  const NDArray x = array({own(), -own()});
  const double count = mpi::size();
  EXPECT_EQ(values(mpi::all_reduce(x, Reduction::Max)), (Doubles{count, -1}));
  EXPECT_EQ(values(mpi::all_reduce(x, Reduction::Min)), (Doubles{1, -count}));
  EXPECT_EQ(values(mpi::all_reduce(array(mpi::rank()), Reduction::Mean)), Doubles{(count - 1) / 2});
  EXPECT_TRUE(isnan(mpi::all_reduce(sqrt(array(own() - 2)), Reduction::Max)).item<bool>());
  EXPECT_EQ(mpi::all_gather(ones({0, 3})).shape(), (Shape{mpi::size(), 0, 3}));
  EXPECT_EQ(values(mpi::all_reduce(transpose(array({{1, 2}, {3, 4}}))) / count),
            (Doubles{1, 3, 2, 4}));
}

TEST(Collectives, SmallArraysTravelInOneMessageThatExplainShows) {
  const auto share = compile([](const Arrays& arrays) {
    Arrays sums;
    for (const NDArray& x : arrays) sums.push_back(mpi::all_reduce(x * 2) + 1);
    return sums;
  });
  const Arrays arrays{full({3}, own()), full({2, 2}, -own()), full({}, 0.5)};
  for (int call = 0; call < 2; ++call) {
    const Arrays sums = share(arrays);
    EXPECT_EQ(values(sums[0]), Doubles(3, 1 + 2 * total()));
    EXPECT_EQ(values(sums[1]), Doubles(4, 1 - 2 * total()));
    EXPECT_EQ(values(sums[2]), Doubles{1.0 + mpi::size()});
  }
  const Graph graph = Graph::of(share, arrays);
  const Report report = explain(graph);
  EXPECT_EQ(std::ranges::count(report.kernels, "mpi", &KernelReport::backend), 1) << report.text();
  EXPECT_HAS(report.text(), "all_reduce");
  EXPECT_EQ(values(Graph::parse(graph.after(pass_names().back()).text())(arrays)[1]),
            Doubles(4, 1 - 2 * total()));
}

TEST(Collectives, KeepTheirOrderWhateverEachRankUses) {
  const auto function = compile([](const NDArray& x) {
    const NDArray first = mpi::all_reduce(x), second = mpi::broadcast(10 * x);
    return mpi::rank() == 0 ? second : mpi::rank() == 1 ? first : second + first;
  });
  const Doubles expected{10, total(), 10 + total()};
  const NDArray x = full({}, own());
  EXPECT_EQ(function(x).item<double>(), expected[std::min(mpi::rank(), 2)]);
  EXPECT_EQ(Graph::of(function, x)({x})[0].item<double>(), expected[std::min(mpi::rank(), 2)]);
}

TEST(Collectives, DifferentiateTheSumOfAllRanksLosses) {
  const auto slope = [](const auto& function) {
    const auto loss = [&](const NDArray& x) { return own() * sum(function(x)); };
    return compile(grad(loss))(full({}, 2.0)).template item<double>();
  };
  EXPECT_EQ(slope([](const NDArray& x) { return mpi::all_reduce(x * x); }), 4 * total());
  EXPECT_EQ(slope([](const NDArray& x) { return mpi::all_gather(x)(0); }),
            mpi::rank() == 0 ? total() : 0);
  EXPECT_EQ(slope([](const NDArray& x) { return mpi::broadcast(x); }),
            mpi::rank() == 0 ? total() : 0);
}

TEST(Collectives, PullBackOnRanksThatDoNotUseThem) {
  const auto loss = [](const NDArray& x) {
    const NDArray y = mpi::all_reduce(mpi::rank() == 1 ? zeros_like(x) : x * x);
    return mpi::rank() == 0 ? y : x;
  };
  EXPECT_EQ(grad(loss)(full({}, 3.0)).item<double>(), (Doubles{6, 1, 7})[std::min(mpi::rank(), 2)]);
}

TEST(Collectives, AreBatched) {
  const NDArray x = array({1.0, 2.0}) * own();
  EXPECT_EQ(values(vmap([](const NDArray& v) { return mpi::all_reduce(v); })(x)),
            (Doubles{total(), 2 * total()}));
  EXPECT_EQ(values(vmap([](const NDArray& v) { return mpi::all_gather(v)(0); })(x)),
            (Doubles{1, 2}));
}

TEST(Collectives, RefuseARootThatIsNoRank) {
  EXPECT_HAS(failure([] { mpi::broadcast(ones({1}), mpi::size()); }), "there is no rank");
}

TEST(Disagreement, FailsOnEveryRankAndLeavesTheJobUsable) {
  const bool first = mpi::rank() == 0;
  const std::string shapes =
      failure([&] { mpi::all_reduce(ones(first ? Shape{2, 3} : Shape{3, 2})); });
  EXPECT_HAS(shapes, "the ranks disagree");
  EXPECT_HAS(shapes, "(3,2)");
  EXPECT_HAS(shapes, "collectives_test.cpp");
  const auto share = compile([](const Arrays& x) { return mpi::all_reduce(x); });
  for (const auto& action : std::vector<std::function<void()>>{
           [&] { share(Arrays{ones({first ? 2 : 3}), ones({first ? 3 : 2})}); },
           [&] { mpi::all_reduce(ones({2}, first ? DType::Float32 : DType::Float64)); },
           [&] { mpi::broadcast(ones({2}), mpi::rank()); },
           [&] { first ? mpi::all_gather(ones({2})) : mpi::all_reduce(ones({2})); }})
    EXPECT_HAS(failure(action), "the ranks disagree");
  EXPECT_EQ(mpi::all_reduce(array(1)).item<int>(), mpi::size());
}

TEST(Disagreement, OverwritesNothing) {
  NDArray x = ones({4});
  eval(x);
  x += 1;
  EXPECT_HAS(failure([&] { mpi::broadcast(x, mpi::rank()); }), "the ranks disagree");
  EXPECT_EQ(values(x), Doubles(4, 2));
}

// The last test, since rank 0 goes on to end.
TEST(Disagreement, ARankThatEndsEarlyDoesNotHangTheOthers) {
  if (mpi::rank() == 0) return;
  EXPECT_HAS(failure([] { mpi::all_reduce(ones({2})); }), "the end of its program");
}

}  // namespace
}  // namespace lazuli
