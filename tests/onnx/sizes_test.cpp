// A model at many sizes records only its sketch, and gives what a newly loaded one does.
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr int kLayers = 6;

// In `layer`, "@" is the layer's number, "IN" its input and "OUT" its output.
std::string stacked(const std::string& head, const std::string& layer) {
  std::string text = head;
  for (int i = 0; i < kLayers; ++i) {
    std::string own = layer;
    const auto replace = [&](const std::string& mark, const std::string& with) {
      for (std::size_t at; (at = own.find(mark)) != std::string::npos;)
        own.replace(at, mark.size(), with);
    };
    replace("@", std::to_string(i));
    replace("IN", "x" + std::to_string(i));
    replace("OUT", "x" + std::to_string(i + 1));
    text += own;
  }
  return text + " y = Identity(x" + std::to_string(kLayers) + ") }";
}

class OnnxSizes : public OnEveryDevice {
 protected:
  // Returns how many of the calls recorded the whole model.
  int compare(const std::string& text, const std::vector<Shape>& shapes) {
    std::map<std::string, NDArray> weights{{"table", noise(99, {40, 8})}};
    for (int i = 0; i < kLayers; ++i)
      weights["w" + std::to_string(i)] = evaluated(noise(i, {8, 8}) / 3);
    const onnx::Model model = onnx_model(text, 21, weights);
    std::vector<std::uint64_t> evaluations;
    for (const Shape& shape : shapes) {
      const NDArray x = noise(7, shape);
      const auto count = [] { return stats().kernels_launched; };
      const auto before = count();
      const NDArray y = model({x})[0];
      const auto middle = count();
      eval(model({x}));
      evaluations.push_back(middle - before - (count() - middle));
      EXPECT_TRUE(
          matches(y, onnx_model(text, 21, weights)({x.to(Device::reference())})[0], {1e-4, 1e-5}))
          << shape;
    }
    // The interpreter works out each layer's shapes as that is recorded.
    return static_cast<int>(
        std::ranges::count_if(evaluations, [](std::uint64_t count) { return count >= kLayers; }));
  }

  static std::vector<Shape> lengths(std::int64_t first, std::int64_t last) {
    std::vector<Shape> shapes;
    for (std::int64_t length = first; length <= last; ++length) shapes.push_back({1, length, 8});
    return shapes;
  }
};
RUN_ON_EVERY_DEVICE(OnnxSizes);

constexpr const char* kHead = R"(
  g (float[batch, length, 8] x0) => (float[batch, length, 8] y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] nine = {9}, int64[1] rest = {-1}> {)";

// A constant that follows the length, and a mean over it.
constexpr const char* kLayer = R"(
    n@ = Shape<start = 1, end = 2>(IN)
    places@ = Slice(table, zero, n@)
    p@ = MatMul(IN, w@)
    m@ = ReduceMean(p@, one)
    c@ = Sub(p@, m@)
    OUT = Add(c@, places@))";

TEST_P(OnnxSizes, OnlyTheFirstFewAreRecordedWhole) {
  const int whole = compare(stacked(kHead, kLayer), lengths(9, 20));
  EXPECT_GE(whole, 2);
  EXPECT_LE(whole, 4);
}

TEST_P(OnnxSizes, MayStartAtOneThatEqualsAnotherSizeAndChangeTheirBatch) {
  std::vector<Shape> shapes = lengths(7, 12);
  shapes.insert(shapes.end(), {{1, 1, 8}, {3, 5, 8}, {2, 6, 8}, {5, 5, 8}, {4, 9, 8}, {1, 2, 8}});
  EXPECT_GE(compare(stacked(kHead, kLayer), shapes), 3);
}

// Up to a length of 9, both tensors have one shape.
TEST_P(OnnxSizes, TensorsThatHaveBeenAlikeMayPart) {
  const std::string layer = R"(
    n@ = Shape<start = 1, end = 2>(IN)
    places@ = Slice(table, zero, n@)
    p@ = MatMul(IN, w@)
    few@ = Slice(p@, zero, nine, one)
    a@ = ReduceMean(p@, one)
    b@ = ReduceMean(few@, one)
    s@ = Sub(a@, b@)
    t@ = Add(p@, s@)
    OUT = Add(t@, places@))";
  EXPECT_LE(compare(stacked(kHead, layer), lengths(3, 18)), 8);
}

TEST_P(OnnxSizes, SubgraphsFollowTheSize) {
  const std::string head = std::string(kHead) + R"(
    n = Shape<start = 1, end = 2>(x0)
    is_long = Greater(n, nine)
    first = If(is_long) <
      then_branch = a () => (float[batch, length, 8] t) { twice = Add(x0, x0) t = Relu(twice) },
      else_branch = b () => (float[batch, length, 8] e) { less = Neg(x0) e = Relu(less) }>)";
  std::string layer = kLayer;
  layer.replace(layer.find("OUT"), 3, "d@");
  EXPECT_LE(compare(stacked(head, layer + " OUT = Add(d@, first)"), lengths(3, 16)), 8);
}

// The mask depends on no element, so the comparison is folded. It changes at a length of 13.
TEST_P(OnnxSizes, AConstantThatHasBeenTheSameMayChange) {
  const std::string head = std::string(kHead) + R"(
    limit = Constant<value_float = 100.0>()
    same, mask = Dropout(x0)
    ones = Cast<to = 1>(mask)
    row = Slice(table, zero, one)
    unit = Div(row, row)
    counted = Mul(ones, unit)
    count = ReduceSum<keepdims = 0>(counted)
    is_many = Greater(count, limit)
    extra = Cast<to = 1>(is_many))";
  const std::string layer =
      " a@ = Neg(IN) b@ = Neg(a@) c@ = Neg(b@) d@ = Neg(c@) OUT = Add(d@, extra)";
  compare(stacked(head, layer), lengths(5, 16));
}

TEST_P(OnnxSizes, OneThatDoesNotFitNamesItsNode) {
  std::map<std::string, NDArray> weights{{"table", noise(99, {12, 8})}};
  for (int i = 0; i < kLayers; ++i) weights["w" + std::to_string(i)] = noise(i, {8, 8});
  const onnx::Model model = onnx_model(stacked(kHead, kLayer), 21, weights);
  for (const Shape& shape : lengths(8, 12)) eval(model({noise(1, shape)}));
  EXPECT_TRUE(fails_with([&] { model({noise(1, {1, 13, 8})}); }, {"Add", "do not broadcast"}));
}

}  // namespace
}  // namespace lazuli::testing
