// The arrays of a map are paired by key. It needs two ranks or more.
#include <map>
#include <unordered_map>

#include "ranks.hpp"

namespace lazuli {
namespace {

using Weights = std::unordered_map<std::string, NDArray>;

const std::vector<std::string> kNames{"wq", "wk", "wv", "wo"};

// Each rank's map iterates in another order. Array i holds (i + 1) * own().
Weights weights() {
  Weights map;
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    const std::size_t number = (i + mpi::rank()) % kNames.size();
    map.emplace(kNames[number], full({2}, static_cast<double>(number + 1) * own()));
  }
  return map;
}

void expect_multiples(const Weights& map, double factor) {
  for (std::size_t i = 0; i < kNames.size(); ++i)
    EXPECT_EQ(values(map.at(kNames[i])).back(), static_cast<double>(i + 1) * factor) << kNames[i];
}

struct Cell {
  int row;
  float height;
  bool operator==(const Cell&) const = default;
};
struct ByRow {
  std::size_t operator()(const Cell& cell) const { return cell.row; }
};

TEST(Keys, PairTheArraysOfMapsThatIterateInOtherOrders) {
  const Doubles firsts = values(mpi::all_gather(weights().begin()->second(0) / own()));
  ASSERT_NE(firsts[0], firsts[1]);
  expect_multiples(mpi::all_reduce(weights()), total());
  expect_multiples(mpi::all_reduce(weights(), Reduction::Mean), total() / mpi::size());
  expect_multiples(mpi::all_reduce(weights(), Reduction::Max), mpi::size());
  expect_multiples(mpi::all_gather(weights()), mpi::size());
  expect_multiples(mpi::broadcast(weights(), 1), 2);
}

TEST(Keys, PairTheArraysOfNestedContainers) {
  std::unordered_map<int, std::pair<NDArray, std::vector<Weights>>> layers;
  for (const int i : {mpi::rank() % 2, 1 - mpi::rank() % 2})
    layers[i] = {full({}, 10.0 * i), {weights(), weights()}};
  const auto sums = mpi::all_reduce(layers);
  EXPECT_EQ(values(sums.at(1).first), Doubles{10.0 * mpi::size()});
  expect_multiples(sums.at(0).second[1], total());
}

TEST(Keys, PairTheArraysInACompiledFunctionInOneMessage) {
  const auto share = compile([](const Weights& w) { return mpi::all_reduce(w); });
  for (int call = 0; call < 2; ++call) expect_multiples(share(weights()), total());
  const Report report = explain(Graph::of(share, weights()));
  EXPECT_EQ(std::ranges::count(report.kernels, "mpi", &KernelReport::backend), 1) << report.text();
  expect_multiples(compile([](const Weights& w) { return mpi::broadcast(w); })(weights()), 1);
}

TEST(Keys, PairTheArraysOfAGradient) {
  const auto loss = [](const Weights& w) {
    NDArray squares = zeros({});
    for (const auto& [name, x] : mpi::all_reduce(w)) squares += sum(x * x) / 2;
    return squares;
  };
  expect_multiples(grad(loss)(weights()), total() * mpi::size());
}

TEST(Keys, OfTheUsersOwnTypeAreKnownByTheirHash) {
  std::unordered_map<Cell, NDArray, ByRow> cells;
  for (const int i : {mpi::rank() % 2, 1 - mpi::rank() % 2}) cells[{i, 0}] = full({}, 1.0 * i);
  EXPECT_EQ(values(mpi::all_reduce(cells).at({1, 0})), Doubles{1.0 * mpi::size()});
  cells[{1, 1}] = ones({});
  EXPECT_HAS(failure([&] { mpi::all_reduce(cells); }), "specialise lazuli::Members");
}

TEST(Keys, ThatDifferFailOnEveryRank) {
  using Map = std::map<std::string, NDArray>;
  const bool first = mpi::rank() == 0;
  const NDArray x = ones({2}), input = placeholder("x", {2});
  const Map map{{"a", x}, {first ? "b" : "c", x}};
  const auto share = compile([](const Map& w) { return mpi::all_reduce(w); });
  const Graph on_placeholders({input},
                              {mpi::all_reduce(Map{{first ? "b" : "c", input}}).begin()->second});
  const Arrays one{x}, two{x, x};
  using Lists = std::map<int, Arrays>;
  for (const auto& action : std::vector<std::function<void()>>{
           [&] { mpi::all_reduce(map); }, [&] { mpi::all_gather(map); },
           [&] { mpi::broadcast(map); }, [&] { share(map); },
           [&] { Graph::parse(Graph::of(share, map).after("all").text())(two); },
           [&] { on_placeholders(one); }, [&] { mpi::all_reduce(std::tuple(x, std::vector{map})); },
           [&] { mpi::all_reduce(first ? Map{} : map); },
           [&] { mpi::all_reduce(Lists{{0, first ? one : two}, {1, first ? two : one}}); }}) {
    const std::string error = failure(action);
    EXPECT_HAS(error, "the ranks disagree");
    EXPECT_HAS(error, "keys with the digest");
  }
  expect_multiples(mpi::all_reduce(weights()), total());
}

}  // namespace
}  // namespace lazuli
