// A step that fails on one rank fails on all, and the next one works. It needs two ranks or more.
#include <set>

#include "ranks.hpp"

namespace lazuli {
namespace {

// Returns the sum over the ranks of `x`. It is to fail on this rank if `is_bad`.
using Step = std::function<NDArray(const NDArray& x, bool is_bad)>;

NDArray label(bool is_bad) { return array({is_bad ? 7 : 0}); }

// Runs five steps. Rank r is bad at those of `bad[r]`.
void expect_in_step(const Step& step, std::vector<std::set<int>> bad = {{}, {1}}) {
  bad.resize(mpi::size());
  for (int i = 0; i < 5; ++i) {
    SCOPED_TRACE(i);
    const bool is_bad = bad[mpi::rank()].contains(i);
    Doubles sum;
    const std::string error = failure([&] { sum = values(step(full({1}, 1.0 + i), is_bad)); });
    if (std::ranges::none_of(bad, [&](const auto& steps) { return steps.contains(i); })) {
      EXPECT_EQ(sum, Doubles{(1.0 + i) * mpi::size()}) << error;
    } else {
      EXPECT_NE(error, "no error");
      EXPECT_EQ(error.find("the step has failed on rank") == std::string::npos, is_bad) << error;
    }
  }
}

NDArray eager_step(const NDArray& x, bool is_bad) {
  return mpi::all_reduce(take(x, label(is_bad), 0));
}

// It must be the first test.
TEST(FailedSteps, OneRankMayLookForACheckpointBeforeTheFirstCollective) {
  if (mpi::rank() == 0) {
    EXPECT_HAS(failure([] { load_safetensors("no such checkpoint"); }), "No such file");
    EXPECT_HAS(failure([] { Graph::load("no such graph"); }), "No such file");
  }
  expect_in_step(eager_step, {});
}

TEST(FailedSteps, ABatchThatCannotBeMade) {
  const std::function<void()> faults[] = {
      [] { std::ignore = load_npy("no such batch"); }, [] { std::ignore = NDArray().shape(); },
      [] { std::ignore = array({{1, 2}, {3}}); },
      [] { ResourceScope::use([] { throw Error("the program's own"); }); },
      [] { ResourceScope::use([] { ResourceScope::use([] { take(ones({1}), label(true)); }); }); }};
  for (const auto& fault : faults) {
    expect_in_step([&](const NDArray& x, bool is_bad) {
      if (is_bad) fault();
      return mpi::all_reduce(x);
    });
  }
}

TEST(FailedSteps, ABadIndexInTheOperandOfACollective) { expect_in_step(eager_step); }

TEST(FailedSteps, ABadIndexBeforeTheCollectiveIsCalled) {
  expect_in_step([](const NDArray& x, bool is_bad) {
    const auto loss = [&](const NDArray& w) { return sum(square(take(w, label(is_bad), 0))) / 2; };
    const NDArray gradient = grad(loss)(x);
    eval(gradient);
    return mpi::all_reduce(std::map<int, NDArray>{{0, gradient}}).at(0);
  });
}

TEST(FailedSteps, ShapesThatDoNotMatch) {
  expect_in_step([](const NDArray& x, bool is_bad) {
    return mpi::all_reduce(x * max(ones({2}) * ones({is_bad ? 3 : 2})));
  });
}

TEST(FailedSteps, OutOfMemory) {
  expect_in_step([](const NDArray& x, bool is_bad) {
    {
      const ResourceScope scope({.memory_limit = 1 << 20});
      eval(arange(is_bad ? 1 << 20 : 8));
    }
    return mpi::all_reduce(x);
  });
}

TEST(FailedSteps, ACompiledFunctionOrAGraphBeforeItsCollective) {
  const auto step =
      compile([](const NDArray& x, const NDArray& i) { return mpi::all_reduce(take(x, i, 0)); });
  expect_in_step([&](const NDArray& x, bool is_bad) { return step(x, label(is_bad)); });
  expect_in_step([&](const NDArray& x, bool is_bad) {  // While it is traced.
    return step(x, is_bad ? ones({1}) : label(false));
  });
  const Graph graph = Graph::of(step, full({1}, 1.0), label(false));
  expect_in_step([&](const NDArray& x, bool is_bad) { return graph({x, label(is_bad)})[0]; });
  expect_in_step([&](const NDArray& x, bool is_bad) {
    return graph({is_bad ? ones({2}) : x, label(false)})[0];
  });
}

TEST(FailedSteps, ACompiledFunctionBetweenItsCollectives) {
  const auto step = compile([](const NDArray& x, const NDArray& i) {
    return mpi::all_reduce(take(mpi::broadcast(x), i, 0));
  });
  expect_in_step([&](const NDArray& x, bool is_bad) { return step(x, label(is_bad)); });
}

TEST(FailedSteps, InARowAndOnSeveralRanks) {
  expect_in_step(eager_step, {{}, {0, 1, 2}});
  expect_in_step(eager_step, {{1, 2}, {2, 3}});
}

TEST(FailedSteps, OnEveryRankFailNoOther) {
  expect_in_step(eager_step, std::vector(mpi::size(), std::set{1, 2}));
}

TEST(FailedSteps, AnErrorThatSkipsNoCollectiveFailsNoOtherRank) {
  const auto step =
      compile([](const NDArray& x, const NDArray& i) { return take(mpi::all_reduce(x), i, 0); });
  const bool first = mpi::rank() == 0;
  EXPECT_EQ(failure([&] { step(ones({1}), label(first)); }) != "no error", first);
  if (first) {
    const auto save = [] {
      const ResourceScope scope;
      save_npy("no such folder/x.npy", ones({1}));
    };
    EXPECT_HAS(failure(save), "No such file");
  }
  expect_in_step(eager_step, {});
}

}  // namespace
}  // namespace lazuli
