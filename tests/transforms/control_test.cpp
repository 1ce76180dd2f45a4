// What loops and branches compute, and what they refuse.
#include <array>
#include <map>
#include <thread>

#include "frontend/api/bridge.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

using Counter = const NDArrayOrScalar&;
using Arrays = std::vector<NDArray>;
using Pair = std::pair<NDArray, NDArray>;
constexpr DType kWide = DType::Float64;

class Control : public OnEveryDevice {
 protected:
  // On the CPU, once in registers and once by launches.
  static void both_ways(const std::function<void()>& test) {
    test();
    if (default_device() != Device::cpu()) return;
    const ThresholdsGuard launched(&kCrampedThresholds);
    test();
  }
};
RUN_ON_EVERY_DEVICE(Control);

TEST_P(Control, ScanTakesContainersAndStacksThem) {
  both_ways([] {
    using Named = std::map<std::string, NDArray>;
    const auto step = [](const Named& state, const Pair& x) {
      const Named next{{"sum", state.at("sum") + x.first}, {"count", state.at("count") + x.second}};
      return std::pair(next, Arrays{state.at("sum"), x.second * 2});
    };
    const auto [last, rows] =
        scan(step, Named{{"sum", zeros({2})}, {"count", array(0)}},
             Pair(array({1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, {3, 2}), array({1, 2, 3})));
    EXPECT_TRUE(holds(last.at("sum"), {9, 12}));
    EXPECT_TRUE(holds(last.at("count"), {6}));
    EXPECT_TRUE(holds(rows[0], {0, 0, 1, 2, 4, 6}));
    EXPECT_TRUE(holds(rows[1], {2, 4, 6}));
  });
}

TEST_P(Control, NoStepsLeaveTheFirstState) {
  const auto step = [](const NDArray& x, Counter i) { return Pair(x + i, x); };
  const auto [last, rows] = scan(step, ones({2}), 0);
  EXPECT_TRUE(holds(last, {1, 1}));
  EXPECT_EQ(rows.shape(), (Shape{0, 2}));
  EXPECT_TRUE(holds(scan(step, ones({2}), 3).second, {1, 1, 1, 1, 2, 2}));
  const auto bad = [](Counter i, const NDArray& x) { return x + x(i + 9); };
  EXPECT_TRUE(holds(fori_loop(5, 2, bad, ones({2})), {1, 1}));
  EXPECT_TRUE(holds(while_loop([](const NDArray& x) { return x < 0; }, lz::exp, ones({})), {1}));
}

TEST_P(Control, StatesMayChangePlaces) {
  both_ways([] {
    using Four = std::array<NDArray, 4>;
    const std::vector<std::function<Four(const Four&)>> steps{
        [](const Four& s) { return Four{s[1], s[2], s[0], s[3] + s[0]}; },
        [](const Four& s) { return Four{s[1], s[0], s[3], s[2]}; },
        [](const Four& s) { return Four{s[0] + flip(s[1], 0), s[0], s[0], s[2]}; },
        [](const Four& s) {
          const NDArray both = s[3] - s[2];
          return Four{both, both, zeros({3}), roll(s[0], 1, 0) + s[1]};
        }};
    for (const auto& step : steps) {
      const Four first{noise(1, {3}), noise(2, {3}), noise(3, {3}), noise(4, {3})};
      Four expected = first;
      for (int count = 1; count < 7; ++count) {
        expected = step(expected);
        const Four found =
            fori_loop(0, count, [&](Counter, const Four& s) { return step(s); }, first);
        for (int j = 0; j < 4; ++j)
          EXPECT_TRUE(matches(found[j], expected[j])) << count << ' ' << j;
      }
    }
  });
}

TEST_P(Control, CounterPromotesAsANumberDoes) {
  const auto add = [](Counter i, const NDArray& x) { return x + i * 0.1; };
  EXPECT_EQ(fori_loop(3, 4, add, zeros({}, kWide)).item<double>(), 3 * 0.1);
  EXPECT_EQ(fori_loop(3, 4, add, zeros({}, DType::Float16)).dtype(), DType::Float16);
  EXPECT_TRUE(holds(
      fori_loop(-2, array(3), [](Counter i, const NDArray&) { return i + 1; }, array(0)), {3}));
}

TEST_P(Control, WeakFirstStateBecomesAsWideAsTheSteps) {
  const NDArray rate = array(0.5);
  const NDArray last =
      fori_loop(0, 1, [&](Counter, const NDArray& x) { return x * rate; }, arange(2) * 0.1);
  EXPECT_EQ(last.dtype(), kWide);
  EXPECT_TRUE(holds(last, {0, 0.05}));
}

TEST_P(Control, LoopsAndBranchesNest) {
  both_ways([] {
    // The most steps that Collatz's rule takes from a number below 30.
    const auto steps_from = [](const NDArray& start) {
      const auto next = [](const Pair& s) {
        return Pair(cond(
                        s.first % 2 == 0, [](const NDArray& n) { return floor_divide(n, 2); },
                        [](const NDArray& n) { return 3 * n + 1; }, s.first),
                    s.second + 1);
      };
      return while_loop([](const Pair& s) { return s.first != 1; }, next, Pair(start, array(0)))
          .second;
    };
    const auto most = [&](Counter i, const NDArray& best) {
      return maximum(best, steps_from(array(0) + i));
    };
    EXPECT_TRUE(holds(fori_loop(25, 30, most, array(0)), {111}));
    EXPECT_TRUE(holds(vmap(steps_from)(array({1, 6, 27, 7, 2})), {0, 8, 111, 16, 1}));
  });
}

TEST_P(Control, BranchThatIsNotTakenCannotFail) {
  const NDArray table = array({1.F, 2.F, 3.F});
  const auto safe = [&](const NDArray& i) {
    return cond(i < 3, [&] { return table(i); }, [&] { return -sum(table); });
  };
  both_ways([&] {
    EXPECT_TRUE(holds(safe(array(7)), {-6}));
    EXPECT_TRUE(holds(vmap(safe)(array({0, 9, 2, 3, 1})), {1, -6, 3, -6, 2}));
    EXPECT_TRUE(holds(
        fori_loop(
            0, 5, [&](Counter i, const NDArray& x) { return x + safe(array(0) + i); }, zeros({})),
        {-6}));
    const auto first_large = [&](const NDArray& start) {
      return while_loop([&](const NDArray& i) { return table(i) < 3; },
                        [](const NDArray& i) { return i + 1; }, start);
    };
    EXPECT_TRUE(holds(vmap(first_large)(array({0, 2, 1, 2})), {2, 2, 2, 2}));
  });
}

TEST_P(Control, BadIndexThrowsAtTheCallAndLosesNothing) {
  both_ways([] {
    NDArray x = evaluated(arange(40).astype(DType::Float32) + 0);
    const auto shift = [](Counter i, const NDArray& a) { return a.at(i).set(a(i + 1)); };
    EXPECT_TRUE(
        fails_with([&] { x = fori_loop(0, 40, shift, x); }, {"index 40", "control_test.cpp"}));
    const auto compiled =
        compile([&](const NDArray& a, Counter n) { return fori_loop(0, n, shift, a); });
    EXPECT_TRUE(fails_with([&] { x = compiled(std::move(x), 40); }, {"index 40"}));
    EXPECT_TRUE(holds(x(Slice{0, 2}), {0, 1}));  // NOLINT(bugprone-use-after-move)
    EXPECT_TRUE(holds(compiled(x, 39)(Slice{37, 40}), {38, 39, 39}));
  });
}

TEST_P(Control, RunsOnceForAllOfItsResults) {
  if (default_device() == Device::reference()) GTEST_SKIP() << "it has no launches";
  const auto step = [](const NDArray& x, Counter) { return Pair(x * 2, x); };
  const auto [last, rows] = scan(step, evaluated(ones({3}) + 0), 4);
  const NDArray later = rows + 1;
  eval(last);
  EXPECT_TRUE(rows.is_evaluated());
  EXPECT_EQ(launches({later}), 1);
}

TEST_P(Control, SurvivesTextAndIsChecked) {
  const NDArray x = placeholder("x", {3, 2}), n = placeholder("n", {}, DType::Int64);
  const auto row = [&](const NDArray& total, const NDArray& one) {
    const auto grow = [](Counter i, const NDArray& a) { return cond(i == 1, lz::exp, lz::abs, a); };
    return Pair(fori_loop(0, n, grow, total + one), total);
  };
  const auto [last, rows] = scan(row, zeros({2}), x);
  const Graph graph({x, n}, {last, rows});
  const Arrays inputs{-ones({3, 2}), array(std::int64_t{1})};
  for (const Graph& form : {graph, graph.after("all")}) {
    const Graph parsed = Graph::parse(form.text());
    EXPECT_EQ(parsed.text(), form.text());
    EXPECT_TRUE(holds(parsed(inputs)[1], {0, 0, 1, 1, 0, 0}));
    const CheckResult result = check(parsed, inputs);
    EXPECT_TRUE(result.passed) << result.message;
    EXPECT_TRUE(has(result.message, "at most 8 steps"));
  }
}

TEST_P(Control, ThreadsShareOnePlan) {
  const auto power = compile([](const NDArray& x, Counter n) {
    return fori_loop(0, n, [](Counter, const NDArray& a) { return roll(a, 1, 0) * 2; }, x);
  });
  const NDArray x = evaluated(ones({500}) + 0);
  std::vector<std::jthread> threads;
  for (int n = 1; n < 5; ++n)
    threads.emplace_back([&, n] { EXPECT_EQ(sum(power(x, n)).item<float>(), 500 << n); });
}

TEST(ControlErrors, NameTheStateThatChanges) {
  using Named = std::map<std::string, NDArray>;
  const auto grow = [](Counter, Named state) {
    state["speed"] = state["speed"] * ones({2, 3});
    return state;
  };
  EXPECT_TRUE(
      fails_with([&] { fori_loop(0, 2, grow, Named{{"mass", ones({})}, {"speed", ones({3})}}); },
                 {"fori_loop", "\"speed\"", "(3,)", "(2,3)", "control_test.cpp"}));
  EXPECT_TRUE(
      fails_with([] { fori_loop(0, 2, [](Counter, const NDArray& x) { return x / 2; }, array(4)); },
                 {"the state starts as int32", "float32"}));
  const auto count = [](Counter, const std::pair<NDArray, int>& s) {
    return std::pair(s.first, s.second + 1);
  };
  EXPECT_TRUE(fails_with([&] { fori_loop(0, 2, count, std::pair(ones({}), 0)); },
                         {"member that is no array"}));
  const auto append = [](Counter, const Arrays& s) { return Arrays{s[0], s[0]}; };
  EXPECT_TRUE(
      fails_with([&] { fori_loop(0, 2, append, Arrays{ones({})}); }, {"size of a container"}));
}

TEST(ControlErrors, SayWhatElseIsWrong) {
  const NDArray x = ones({3});
  const auto same = [](Counter, const NDArray& a) { return a; };
  const auto pass = [](const NDArray& a, const auto&) { return Pair(a, a); };
  EXPECT_TRUE(
      fails_with([&] { cond(x > 0, lz::exp, lz::abs, x); }, {"cond", "one element", "vmap"}));
  EXPECT_TRUE(fails_with([&] { cond(x(0), [&] { return -x; }, [&] { return x(0); }); },
                         {"(3,) if the condition is true"}));
  EXPECT_TRUE(fails_with([&] { fori_loop(0, 2.5, same, x); }, {"must be an integer"}));
  EXPECT_TRUE(fails_with([&] { fori_loop(0, arange(2), same, x); }, {"no axes"}));
  EXPECT_TRUE(fails_with([&] { scan(pass, x, Pair(x, ones({4}))); }, {"differ in length"}));
  EXPECT_TRUE(fails_with([&] { scan(pass, x, -1); }, {"negative"}));
  const auto reads = [](Counter, const NDArray& a) { return a * a(0).item<float>(); };
  EXPECT_TRUE(fails_with([&] { fori_loop(0, 2, reads, x); }, {"has no value"}));
  const auto shares = [](Counter, const NDArray& a) { return detail::gather_from_ranks(a)(0); };
  EXPECT_TRUE(fails_with([&] { fori_loop(0, 2, shares, x); }, {"cannot have a collective"}));
  const std::function<NDArray(int, const NDArray&)> nest = [&](int depth, const NDArray& a) {
    return depth == 0
               ? a + 1
               : fori_loop(0, 1, [&](Counter, const NDArray& b) { return nest(depth - 1, b); }, a);
  };
  EXPECT_TRUE(holds(nest(32, x), {2, 2, 2}));
  EXPECT_TRUE(fails_with([&] { nest(33, x); }, {"at most 32 deep"}));
}

TEST(ControlText, RefusesBodiesThatDoNotFit) {
  const auto parse = [](const std::string& head, const std::string& body, const std::string& tail) {
    return [=] {
      Graph::parse("lazuli 1\n%x = input : float32[4,2]\n%l = " + head + " {\n" + body + "\n}\n" +
                   tail);
    };
  };
  const std::string whole = "%a = input 1 : float32[4,2]\n", scan = "scan 3, %x states=[1]";
  EXPECT_NO_THROW(
      parse(scan, whole + "return %a", "%r = result %l index=[0] : float32[4,2]\nreturn %r")());
  EXPECT_TRUE(fails_with(parse(scan, whole + "return %a", "return %l"), {"return its results"}));
  EXPECT_TRUE(
      fails_with(parse(scan, whole + "return %a", "%r = exp %l\nreturn %r"), {"only a result"}));
  EXPECT_TRUE(
      fails_with(parse(scan, whole + "return %a", "%r = result %l index=[1] : float32\nreturn"),
                 {"has 1 results"}));
  EXPECT_TRUE(fails_with(parse(scan, whole + "%b = sum %a axes=[0]\nreturn %b", "return"),
                         {":3:", "state 0 starts as"}));
  EXPECT_TRUE(fails_with(parse(scan, whole + "%b = input 2 : float32\nreturn %a", "return"),
                         {"no operand"}));
  EXPECT_TRUE(fails_with(parse(scan, whole + "%b = input 1 : float32[4,2]\nreturn %a", "return"),
                         {"twice"}));
  EXPECT_TRUE(
      fails_with(parse(scan, whole + "return %a, %a", "return"), {"must give their number"}));
  EXPECT_TRUE(fails_with(parse(scan, "return %x", "return"), {"no line above"}));
  EXPECT_TRUE(fails_with(parse("scan 3, %x states=[0] slices=[1] : bool[5,0]", "return", "return"),
                         {"5 rows"}));
  EXPECT_TRUE(fails_with(parse("scan 3, %x states=[7]", "return", "return"), {"out of range"}));
  EXPECT_TRUE(
      fails_with(parse("while true, %x states=[1]", whole + "return %a", "return"), {"one bool"}));
  EXPECT_TRUE(fails_with(parse("cond true, %x", whole + "return %a", "return"), {"else"}));
}

TEST_P(Control, LoopThatTakesNoStepRunsNoInnerLoop) {
  const NDArray x = evaluated(zeros({}));
  const auto endless = [&](const NDArray& s) {
    return s - while_loop([](const NDArray& y) { return y < 1; },
                          [](const NDArray& y) { return y * 2; }, x);
  };
  EXPECT_TRUE(holds(while_loop([](const NDArray& s) { return s > 0; }, endless, x), {0}));
  const auto step = [&](Counter, const NDArray& s) { return endless(s); };
  EXPECT_TRUE(holds(fori_loop(array(INT64_MAX), array(-5), step, x), {0}));
}

TEST_P(Control, WeakFloatsStayPreciseAsSlicesAndThroughBranches) {
  NDArray tenths = arange(3) * 0.1, one = ones({}, DType::Float64);
  const auto step = [](const NDArray& s, const NDArray& t) { return Pair(s + t, s); };
  EXPECT_TRUE(holds(scan(step, one, tenths).first, {1 + 0.1 + 0.2}));
  const auto chosen = [&] {
    return cond(one > 0, [&] { return tenths; }, [&] { return -tenths; });
  };
  EXPECT_TRUE(holds(one * chosen(), {0, 0.1, 0.2}));
  const auto saved = checkpoint([&](const NDArray&) { return tenths * 1; });
  EXPECT_TRUE(holds(grad([&](const NDArray& a) { return (a * saved(a))(1); })(one), {0.1}));
}

}  // namespace
}  // namespace lazuli::testing
