// How the CPU runs loops: which are one kernel, and what the others copy and launch.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Counter = const NDArrayOrScalar&;
using Arrays = std::vector<NDArray>;
using Pair = std::pair<NDArray, NDArray>;
constexpr DType kWide = DType::Float64;

class LoopPlans : public ::testing::Test {
 protected:
  // The report of the function's one loop, whose results agree with the reference.
  static KernelReport loop_of(const Function& function, const Arrays& inputs) {
    EXPECT_TRUE(agrees_with_reference(function, inputs, {1e-5, 1e-5, true}));
    Arrays given;
    for (const NDArray& x : inputs)
      given.push_back(placeholder("x" + std::to_string(given.size()), x.shape(), x.dtype()));
    for (const KernelReport& kernel : explain(Graph(given, {function(given)})).kernels) {
      if (kernel.name == "scan" || kernel.name == "while") return kernel;
    }
    throw Error("it has no loop");
  }

 private:
  SettingsGuard settings_{Device::cpu()};
};

TEST_F(LoopPlans, TinyMatricesStayInRegisters) {
  const auto filter = [](const Arrays& x) {
    const auto step = [&](const NDArray& p, const NDArray& z) {
      const NDArray next =
          matmul(matmul(x[0], p), transpose(x[0])) * 0.2 + z(newaxis) * z(Slice{}, newaxis);
      return Pair(next / (1 + max(abs(next))), cumsum(sum(next, 1), 0));
    };
    return scan(step, x[0], x[1]).second;
  };
  EXPECT_TRUE(has(loop_of(filter, {noise(1, {4, 4}), noise(2, {9, 4})}).implementation,
                  "16 values of state in registers"));
}

TEST_F(LoopPlans, ElementwiseStepsKeepEachPointInRegistersInEveryType) {
  for (const DType dtype : real_dtypes()) {
    for (const std::int64_t size : {5, 77, 3001}) {
      const auto walk = [](const Arrays& x) {
        const auto step = [&](const Pair& s, const NDArray& row) {
          return std::pair(
              Pair(where(s.second % 2 == 0, maximum(s.first, row), s.first * row), s.second + 1),
              s.first);
        };
        return scan(step, Pair(x[0], array(0)), x[1]).second;
      };
      const Arrays inputs{evaluated((noise(1, {size}) * 3).astype(dtype)),
                          evaluated((noise(2, {4, size}) * 3).astype(dtype))};
      EXPECT_TRUE(has(loop_of(walk, inputs).implementation, std::to_string(size) + " points"))
          << dtype_name(dtype);
    }
  }
}

TEST_F(LoopPlans, FunctionsHaveTheBitsThatTheyHaveOutsideALoop) {
  for (const DType dtype : {DType::Float32, kWide, DType::Float16}) {
    for (const Shape& shape : {Shape{}, Shape{37}}) {
      const NDArray x = evaluated((noise(3, shape) * 9).astype(dtype));
      const auto f = [](const NDArray& a) {
        return sin(a * 1e4) + exp(-a * a) * arctan(a) + log(abs(a) + 1) * tanh(a) +
               power(abs(a), 0.3) + erf(a) + sigmoid(a);
      };
      EXPECT_TRUE(
          matches(fori_loop(0, 2, [&](Counter, const NDArray& a) { return f(a); }, x), f(f(x))));
    }
  }
}

TEST_F(LoopPlans, PointsMayHaveTinyStatesAndBroadcastOperands) {
  const auto turn = [](const Arrays& x) {
    const auto step = [&](Counter i, const NDArray& a) {
      const NDArray rate = x[1](Slice{}, newaxis) * x[2](i % 2) + a(ellipsis, 2);
      return stack({a(ellipsis, 1) * rate, -a(ellipsis, 0), sum(a, -1) * x[3]}, -1) / 2;
    };
    return fori_loop(0, 3, step, x[0]);
  };
  const Arrays inputs{noise(1, {30, 41, 3}), noise(2, {30}), noise(3, {2}), noise(4, {41})};
  EXPECT_TRUE(has(loop_of(turn, inputs).implementation,
                  "3 values of state in registers for each of 1230 points"));
}

TEST_F(LoopPlans, EachElementOfABatchEndsByItself) {
  const auto root = [](const NDArray& a) {
    return while_loop([&](const NDArray& r) { return abs(r * r - a) > 1e-9; },
                      [&](const NDArray& r) { return (r + a / r) / 2; }, a);
  };
  const auto roots = [&](const Arrays& x) { return vmap(vmap(root))(x[0]); };
  EXPECT_TRUE(has(loop_of(roots, {evaluated(exp(noise(1, {20, 33}, kWide)))}).implementation,
                  "660 points"));
}

TEST_F(LoopPlans, LargeStateIsUpdatedInMemory) {
  const auto histogram = [](const Arrays& x) {
    const auto step = [&](Counter i, const NDArray& bins) {
      const NDArray added = scatter_add(bins, reshape(x[1](i), {1}), bins(i));
      return added.at(i).set(added(x[1](i + 1)) * 0.5);
    };
    return fori_loop(0, 300, step, x[0]);
  };
  const Arrays inputs{noise(1, {400}), evaluated(random::randint(2, {301}, 0, 20))};
  EXPECT_TRUE(agrees_with_reference(histogram, inputs));
  const NDArray x = placeholder("x", {400}), bins = placeholder("bins", {301}, inputs[1].dtype());
  EXPECT_TRUE(has(explain(Graph({x, bins}, {histogram({x, bins})})).text(), "1 updated in memory"));
}

TEST_F(LoopPlans, BranchThatChangesOneElementCopiesNoState) {
  const auto clipped = [](const Arrays& x) {
    const auto step = [](Counter i, const NDArray& a) {
      return cond(a(i) > 0, [&] { return a.at(i).set(0); }, [&] { return a; });
    };
    return fori_loop(0, 500, step, x[0]);
  };
  const NDArray x = noise(1, {500});
  EXPECT_TRUE(has(loop_of(clipped, {x}).implementation, "1 updated in memory"));
  EXPECT_TRUE(matches(clipped({x}), minimum(x, 0)));
}

TEST_F(LoopPlans, DearBranchRunsOnlyWhenItIsTaken) {
  const auto rare = [](const Arrays& x) {
    const auto step = [](Counter i, const NDArray& a) {
      return cond(i == 2, [&] { return sin(tanh(sin(a) + exp(a))); }, [&] { return a / 2; });
    };
    return fori_loop(0, 4, step, x[0]);
  };
  EXPECT_EQ(loop_of(rare, {noise(1, {5000})}).backend, "host");
}

TEST_F(LoopPlans, LaunchedStepsWorkInPlaceOrTakeTurns) {
  const auto normalise = [](const Arrays& x) {
    return fori_loop(0, 3, [](Counter, const NDArray& a) { return a - mean(a * a, 0); }, x[0]);
  };
  EXPECT_TRUE(has(loop_of(normalise, {noise(1, {3000}) / 4}).implementation, "the state in place"));
  const auto wave = [](const Arrays& x) {
    const auto step = [](Counter, const Pair& u) {
      return Pair(roll(u.first, 1, 0) + roll(u.first, -1, 0) - u.second, u.first);
    };
    return fori_loop(0, 5, step, Pair(x[0], x[1])).first;
  };
  const KernelReport kernel = loop_of(wave, {noise(1, {3000}), noise(2, {3000})});
  EXPECT_EQ(kernel.backend, "host");
  EXPECT_FALSE(kernel.body.empty());
}

TEST_F(LoopPlans, RowUpdateCopiesNoState) {
  const NDArray x = placeholder("x", {200, 1000});
  const auto step = [](Counter i, const Pair& s) {
    return Pair(s.first.at(i).set(softmax(s.first(i - 1), 0)), s.second + s.first(i));
  };
  const auto [last, total] = fori_loop(1, 200, step, Pair(x, x(0)));
  const Report report = explain(Graph({x}, {last, total}));
  EXPECT_LT(report.peak_bytes, 900000) << report.text();
}

TEST_F(LoopPlans, WorkThatIgnoresTheStateLeavesTheLoop) {
  const auto layer = [](const Arrays& x) {
    const auto step = [&](const NDArray& h, const NDArray& row) {
      const NDArray next = tanh(matmul(row * 2, x[0]) + matmul(h, exp(x[1]) / 64));
      return Pair(next, next);
    };
    return scan(step, zeros({64}), x[2]).second;
  };
  const KernelReport kernel =
      loop_of(layer, {noise(1, {48, 64}) / 8, noise(2, {64, 64}), noise(3, {10, 48})});
  std::string ops;
  for (const KernelReport& inner : kernel.body) ops += inner.name + ' ';
  EXPECT_EQ(count(ops, "matmul"), 1) << ops;
  EXPECT_EQ(count(ops, "exp"), 0) << ops;
}

TEST_F(LoopPlans, DearFunctionOfATinyRowRunsOnceForAllRows) {
  const auto likelihoods = [](const Arrays& x) {
    const auto step = [](const NDArray& belief, const NDArray& row) {
      const NDArray joint = belief * exp(row), total = sum(joint);
      return Pair(joint / total, log(total));
    };
    return scan(step, exp(x[0]), x[1]).second;
  };
  const Arrays inputs{noise(1, {700}), noise(2, {6, 700})};
  const KernelReport kernel = loop_of(likelihoods, inputs);
  ASSERT_EQ(kernel.body.size(), 1);
  EXPECT_FALSE(has(kernel.body[0].name, "log"));
  EXPECT_TRUE(
      matches(likelihoods(inputs)(0), log(sum(exp(inputs[0]) * exp(inputs[1](0)))), {1e-6, 1e-6}));
}

TEST_F(LoopPlans, ScanOverFlippedArraysCopiesNone) {
  const auto backwards = [](const NDArray& x) {
    const auto step = [](const NDArray& total, const NDArray& row) {
      return Pair(total + row, total + row);
    };
    return flip(scan(step, zeros({3}), flip(x, 0)).second, 0);
  };
  const NDArray x = evaluated(round(noise(1, {50, 3}) * 9));
  EXPECT_EQ(explain(Graph::of({backwards(x)})).kernels.size(), 2);  // With the zeros.
  EXPECT_TRUE(matches(backwards(x), flip(cumsum(flip(x, 0), 0), 0)));
  EXPECT_TRUE(matches(grad([&](const NDArray& a) { return sum(backwards(a)); })(x),
                      broadcast_to(arange(1.0, 51.0)(Slice{}, newaxis), {50, 3})));
}

TEST_F(LoopPlans, TwinLoopsRunSideBySide) {
  const SettingsGuard settings(Device::cpu(), 2);
  const auto direction = [](const NDArray& first, const NDArray& rows, const NDArray& weights) {
    const auto step = [&](const NDArray& h, const NDArray& row) {
      const NDArray next = tanh(row + matmul(h, weights));
      return Pair(next, next);
    };
    return scan(step, first, rows);
  };
  const Arrays x{noise(1, {40, 300}), evaluated(noise(2, {300, 300}) / 32),
                 evaluated(noise(3, {300, 300}) / 32)};
  for (const bool is_chained : {false, true}) {
    const auto both = [&](const Arrays& in) {
      const NDArray first = in[0](0) * 2;
      const auto [last, forwards] = direction(first, in[0] * 3, in[1]);
      return forwards + direction(is_chained ? last : first, flip(in[0] / 3, 0), in[2]).second;
    };
    EXPECT_EQ(has(loop_of(both, x).implementation, "beside the next kernel"), !is_chained);
  }
}

TEST_F(LoopPlans, ErrorAmongStandingThreadsReachesTheCaller) {
  const SettingsGuard settings(Device::cpu(), 2);
  const NDArray x = noise(1, {200000});
  const auto step = [&](Counter i, const NDArray& a) {
    return take(a, arange(200000) + floor_divide(i, 20)) - mean(a);
  };
  EXPECT_TRUE(fails_with([&] { eval(fori_loop(0, 30, step, x)); }, {"index 200000"}));
  EXPECT_TRUE(agrees_with_reference([&](const Arrays& in) { return fori_loop(0, 12, step, in[0]); },
                                    {x}, {1e-5, 1e-5}));
}

TEST_F(LoopPlans, MoreStepsNeedNoNewCodePlanOrMemory) {
  const NDArray x = noise(1, {2000});
  const auto smooth = [&](int steps) {
    return fori_loop(
        0, steps, [](Counter, const NDArray& a) { return (a + roll(a, 1, 0)) / 2; }, x);
  };
  eval(smooth(10));
  const Stats before = stats();
  eval(smooth(1000));
  EXPECT_EQ(stats().plans_built, before.plans_built);
  EXPECT_EQ(explain(Graph::of({smooth(1000)})).peak_bytes,
            explain(Graph::of({smooth(10)})).peak_bytes);
}

TEST_F(LoopPlans, ReportsShowTheKernelsOfBodies) {
  const NDArray x = placeholder("x", {5000});
  const auto step = [](Counter, const NDArray& a) { return tanh(a - mean(a)); };
  const Graph graph({x}, {fori_loop(0, 100, step, x)});
  const Report report = explain(graph, {noise(1, {5000})});
  ASSERT_FALSE(report.kernels[0].body.empty());
  EXPECT_GT(report.kernels[0].body[0].seconds, 0);
  for (const std::string& form : {report.text(), report.json(), report.html(), report.llvm_ir(0)})
    EXPECT_TRUE(has(form, "tanh"));
  const Profiler profiler;
  eval(graph({noise(1, {5000})}));
  const std::vector<Profiler::Event> events = profiler.events();
  EXPECT_EQ(std::ranges::count(events, "scan", &Profiler::Event::name), 1);
  EXPECT_EQ(std::ranges::count(events, "body", &Profiler::Event::category),
            16 * std::ssize(report.kernels[0].body));
}

}  // namespace
}  // namespace lazuli::testing
