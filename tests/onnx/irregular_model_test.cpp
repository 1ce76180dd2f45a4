// Models that bend the standard as exporters and editing tools do, and must run all the same.
#include "frontend/onnx/proto.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

namespace proto = onnx::proto;

constexpr Tolerance kRounding{1e-4, 1e-4, true};
constexpr const char* kScaled =
    "g (float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }";

onnx::Model changed(const std::string& text, int opset,
                    const std::function<void(proto::ModelProto&)>& change) {
  proto::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(onnx_bytes(text, opset)));
  change(model);
  const TemporaryFolder folder;
  return onnx::load(folder.write("test.onnx", model.SerializeAsString()));
}

NDArray of_ones(const onnx::Model& model) { return model({ones({2})})[0]; }

void add_opset(proto::ModelProto& model, const std::string& domain, int version) {
  proto::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

TEST(IrregularOnnx, NodesMayComeInAnyOrder) {
  std::vector<std::string> nodes{"a = Neg(x)", "b = Add(a, a)", "c = Mul(a, b)", "y = Sub(c, a)"};
  do {
    const std::string text =
        cat("g (float[2] x) => (float[2] y) { ", nodes[0], nodes[1], nodes[2], nodes[3], " }");
    for (const int opset : {6, 21})
      EXPECT_TRUE(holds(of_ones(onnx_model(text, opset)), {3, 3})) << text;
  } while (std::ranges::next_permutation(nodes).found);
}

TEST(IrregularOnnx, SubgraphsAndFunctionsAreSortedToo) {
  const onnx::Model model = onnx_model(R"(
    g (float[2] x) => (float[2] y) <bool yes = {1}> {
      y = If(yes) <then_branch = t () => (float[2] a) { a = local.F(u)  u = Add(late, x) },
                   else_branch = e () => (float[2] b) { b = Abs(x) }>
      late = Add(x, x)
    }
    <domain: "local", opset_import: ["": 21]>
    F(a) => (b) { b = Neg(late)  late = Mul(a, a) })");
  EXPECT_TRUE(holds(of_ones(model), {-9, -9}));
}

TEST(IrregularOnnx, ASubgraphsOwnNamesMakeNoCycle) {
  const onnx::Model model = onnx_model(R"(
    g (float[2] x) => (float[2] y) <bool yes = {1}> {
      y = Add(t, x)
      t = If(yes) <then_branch = a () => (float[2] t) { y = Neg(x)  t = Add(y, y) },
                   else_branch = b () => (float[2] x) { }>
    })");
  EXPECT_TRUE(holds(of_ones(model), {-1, -1}));
}

TEST(IrregularOnnx, ALongChainMayBeBackwards) {
  const int count = 50000;
  const onnx::Model model = changed(kScaled, 21, [&](proto::ModelProto& m) {
    m.mutable_graph()->mutable_node(0)->set_input(0, "t0");
    for (int i = 0; i < count; ++i) {
      proto::NodeProto& node = *m.mutable_graph()->add_node();
      node.set_op_type("Identity");
      node.add_input(i + 1 < count ? cat('t', i + 1) : "x");
      node.add_output(cat('t', i));
    }
  });
  EXPECT_TRUE(holds(of_ones(model), {2, 3}));
}

TEST(IrregularOnnx, AnErrorGivesTheNodesPlaceInTheFile) {
  const std::string text =
      "g (float[2, 3] x) => (y) { y = MatMul(t, t)  k = Constant<value = float {1}>()  t = Neg(x) "
      "}";
  for (const int opset : {6, 21})
    EXPECT_TRUE(
        fails_with([&] { onnx_model(text, opset)({ones({2, 3})}); }, {"MatMul", "test.onnx:1"}));
}

TEST(IrregularOnnx, WeightsMayOrMayNotBeInputsInAnyIrVersion) {
  const char* listed = "g (float[2] w = {2, 3}, float[2] x) => (float[2] y) { y = Mul(x, w) }";
  const char* inner = R"(g (float[2] x) => (float[2] y) <bool yes = {1}> {
    y = If(yes) <then_branch = t () => (float[2] a) <float[2] w = {2, 3}> { a = Mul(x, w) },
                 else_branch = e () => (float[2] b) { b = Abs(x) }> })";
  for (const char* text : {kScaled, listed, inner}) {
    for (const int version : {1, 2, 3, 4}) {
      for (const int opset : {6, 9}) {
        const onnx::Model model = changed(text, opset, [&](auto& m) { m.set_ir_version(version); });
        EXPECT_TRUE(holds(of_ones(model), {2, 3})) << text << version << ' ' << opset;
      }
    }
  }
}

TEST(IrregularOnnx, OfTwoWeightsWithOneNameTheLastCounts) {
  for (const char* text :
       {"g (float[2] x) => (y) <float[2] w = {5, 7}, float[2] w = {2, 3}> { y = Mul(x, w) }",
        "g (float[2] x) => (y) <float[2] w = {5, 7}> { w = Constant<value_floats = [2.0, 3.0]>()  "
        "y = Mul(x, w) }",
        "g (float[2] x, float[2] w) => (y) { w = Constant<value_floats = [2.0, 3.0]>()  y = Mul(x, "
        "w) }"})
    EXPECT_TRUE(holds(of_ones(onnx_model(text, 9)), {2, 3})) << text;
}

TEST(IrregularOnnx, AWeightThatNothingReadsMayHoldAnything) {
  const char* text = R"(g (float[2] x, string[1] words = {"a"}) => (float[2] y) <float[9] w = {1}> {
    note = Constant<value_string = "b">()
    y = Neg(x) })";
  EXPECT_TRUE(holds(of_ones(onnx_model(text)), {-1, -1}));
}

TEST(IrregularOnnx, AWeightMayBeSparse) {
  const auto with = [](const std::string& indices) {
    const std::string text =
        cat("g (float[2] x) => (y) <float[2] w = {5, 7}, ", indices, "> { y = Mul(x, w) }");
    return changed(text, 21, [](proto::ModelProto& m) {
      proto::SparseTensorProto& sparse = *m.mutable_graph()->add_sparse_initializer();
      *sparse.mutable_values() = m.graph().initializer(0);
      *sparse.mutable_indices() = m.graph().initializer(1);
      for (const int size : {3, 2}) sparse.add_dims(size);
      m.mutable_graph()->clear_initializer();
    });
  };
  for (const char* indices : {"int64[2] i = {1, 4}", "int64[2, 2] i = {0, 1, 2, 0}"})
    EXPECT_TRUE(holds(of_ones(with(indices)), {0, 5, 0, 0, 7, 0}));
  EXPECT_TRUE(fails_with([&] { with("int64[2, 2] i = {0, 2, 2, 0}"); }, {"\"w\" has the index 2"}));
  EXPECT_TRUE(fails_with([&] { with("int64[1] i = {0}"); }, {"do not fit"}));
}

TEST(IrregularOnnx, AnOperatorMayPrecedeItsOpset) {
  const auto result = [](const std::string& node, int opset) {
    return onnx_model("g (float[1,2,1,2] x) => (y) <float[2] w = {1, 2}> { y = " + node + " }",
                      opset)({array({1.0F, 3.0F, 5.0F, 7.0F}, {1, 2, 1, 2})})[0];
  };
  for (const int opset : {6, 8}) {
    EXPECT_TRUE(holds(result("LayerNormalization(x, w)", opset), {-1, 2, -1, 2}, kRounding));
    EXPECT_TRUE(holds(result("ThresholdedRelu<alpha = 3.0>(x)", opset), {0, 0, 5, 7}));
    EXPECT_TRUE(holds(result("HardSwish(x)", opset), {2.0 / 3, 3, 5, 7}, kRounding));
    EXPECT_TRUE(holds(result("MeanVarianceNormalization(x)", opset), {-1, 1, -1, 1}, kRounding));
    EXPECT_TRUE(holds(
        result("MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(x)", opset),
        {-3, -1, 1, 3}, kRounding));
  }
}

TEST(IrregularOnnx, AFunctionKeepsItsOwnOpset) {
  const onnx::Model model = onnx_model(R"(
    g (float[2] x) => (y) { t = local.F(x)  y = Squeeze(t) }
    <domain: "local", opset_import: ["": 11, "local": 2]>
    F(a) => (c) { b = Unsqueeze<axes = [0]>(a)  c = Softmax<axis = 0>(b) })");
  EXPECT_TRUE(holds(of_ones(model), {0.5, 0.5}));
}

TEST(IrregularOnnx, TheLastImportOfADomainCountsAndUnusedOnesDoNot) {
  const onnx::Model model =
      changed("g (float[2, 2] x) => (y) { y = Softmax<axis = 0>(x) }", 21, [](auto& m) {
        add_opset(m, "ai.onnx", 11);
        add_opset(m, "ai.onnx.ml", 99);
        add_opset(m, "com.microsoft", 1);
      });
  EXPECT_TRUE(holds(model({ones({2, 2})})[0], Doubles(4, 0.25)));
  EXPECT_TRUE(fails_with(
      [] { changed(kScaled, 21, [](auto& m) { m.mutable_opset_import(0)->set_domain("other"); }); },
      {"no opset for the operator Mul"}));
}

TEST(IrregularOnnx, NamesNotesAndDeclaredResultsDoNotMatter) {
  const char* text = R"(g (float[2] x) => (float[7, 3] y, float z, u) <float[9, 9] t> {
    [same] t = Neg<__note = 1>(x)
    [same] y = Abs(t)
    z = Neg(t)
    u = Neg(z) })";
  for (const int opset : {6, 21}) {
    const onnx::Model model = changed(text, opset, [](proto::ModelProto& m) {
      m.mutable_graph()->clear_name();
      m.mutable_graph()
          ->mutable_output(1)
          ->mutable_type()
          ->mutable_tensor_type()
          ->clear_elem_type();
    });
    EXPECT_TRUE(holds(concatenate(model({ones({2})})), {1, 1, 1, 1, -1, -1}));
  }
}

TEST(OnnxOldOpset, ARecurrentLayerRunsAsItDoesInLaterOnes) {
  const auto run = [](int opset, const std::string& attributes) {
    return onnx_model("g (float[3, 1, 2] x) => (float[3, 1, 1, 4] y) { y = GRU<hidden_size = 4" +
                          attributes + ">(x, w, r) }",
                      opset, {{"w", noise(1, {1, 12, 2})}, {"r", noise(2, {1, 12, 4})}})(
        {noise(3, {3, 1, 2})})[0];
  };
  EXPECT_TRUE(matches(run(3, ", output_sequence = 1"), run(14, "")));
}

}  // namespace
}  // namespace lazuli::testing
