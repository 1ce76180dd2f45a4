// Trees and linear models, from the domain ai.onnx.ml.
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-5, 1e-6, true};

// The first tree asks whether x0 <= 1, and if not, whether x1 > 0 or is missing. The second is a
// leaf.
constexpr const char* kTrees = R"(
  nodes_treeids = [0, 0, 0, 0, 0, 1], nodes_nodeids = [0, 1, 2, 3, 4, 0],
  nodes_modes = ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF", "LEAF"],
  nodes_featureids = [0, 0, 1, 0, 0, 0], nodes_values = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0],
  nodes_missing_value_tracks_true = [0, 0, 1, 0, 0, 0], nodes_truenodeids = [1, 0, 3, 0, 0, 0], )";
constexpr const char* kFalseBranches = "nodes_falsenodeids = [2, 0, 4, 0, 0, 0], ";

std::vector<NDArray> run(const std::string& outputs, const std::string& node, const NDArray& x) {
  return onnx_model("g (float[n, ?] x) => (" + outputs + ") { " + outputs + " = ai.onnx.ml." +
                    node + "(x) }")({x});
}

NDArray rows() { return array<float>({1, 5, 2, 0, 2, NAN, NAN, 1}, {4, 2}); }

NDArray regressed(const std::string& attributes, const NDArray& x = rows()) {
  return run("y", std::string("TreeEnsembleRegressor<") + kTrees + attributes + R"(
    n_targets = 1, target_treeids = [0, 0, 0, 1], target_nodeids = [1, 3, 4, 0],
    target_ids = [0, 0, 0, 0], target_weights = [1.0, 2.0, 4.0, 3.0], base_values = [10.0]>)",
             x)[0];
}

class OnnxClassical : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxClassical);

TEST_P(OnnxClassical, TreesCombineTheLeavesThatARowReaches) {
  const auto combined = [](const std::string& how) {
    return regressed(kFalseBranches + ("aggregate_function = \"" + how + "\", "));
  };
  EXPECT_TRUE(holds(combined("SUM"), {14, 17, 15, 15}));
  EXPECT_TRUE(holds(combined("AVERAGE"), {12, 13.5, 12.5, 12.5}));
  EXPECT_TRUE(holds(combined("MIN"), {11, 13, 12, 12}));
  EXPECT_TRUE(holds(combined("MAX"), {13, 14, 13, 13}));
}

TEST_P(OnnxClassical, TreesScoreEachClassOrOnlyTheSecondOfTwo) {
  const auto classified = [](const std::string& attributes) {
    return run("label, scores",
               std::string("TreeEnsembleClassifier<") + kTrees + kFalseBranches +
                   "class_treeids = [0, 0, 0], class_nodeids = [1, 3, 4], " + attributes + ">",
               rows());
  };
  const auto three = classified(
      "classlabels_int64s = [7, 8, 9], class_ids = [2, 0, 1], class_weights = [1.0, 1.0, 1.0]");
  EXPECT_TRUE(holds(three[0], {9, 8, 7, 7}));
  const std::string two = "classlabels_int64s = [5, 6], class_ids = [0, 0, 0], class_weights = ";
  const auto shares = classified(two + "[0.25, 1.0, 0.75]");
  EXPECT_TRUE(holds(shares[0], {5, 6, 6, 6}));
  EXPECT_TRUE(holds(shares[1](0), {0.75, 0.25}));
  const auto margins = classified(two + R"([0.25, -1.0, 2.0], post_transform = "LOGISTIC")");
  EXPECT_TRUE(holds(margins[0], {6, 6, 5, 5}));
  EXPECT_TRUE(matches(margins[1](1), sigmoid(array({-2.0F, 2.0F})), kRounding));
}

TEST(OnnxTrees, OneThatIsBrokenIsRefused) {
  EXPECT_TRUE(
      fails_with([] { regressed("nodes_falsenodeids = [2, 0, 0, 0, 0, 0], "); }, {"a cycle"}));
  EXPECT_TRUE(fails_with([] { regressed("nodes_falsenodeids = [2, 0, 9, 0, 0, 0], "); },
                         {"tree 0 has no node 9"}));
  EXPECT_TRUE(fails_with([] { regressed("nodes_falsenodeids = [2], "); }, {"must have 6 numbers"}));
  EXPECT_TRUE(fails_with([] { regressed(kFalseBranches, ones({3, 1})); }, {"reads feature 1"}));
}

TEST_P(OnnxClassical, LinearModelsWeighTheirFeatures) {
  const NDArray x = array<float>({3, -4, 0, 0}, {2, 2}),
                scores = array<float>({-4, 1, 1, 2}, {2, 2});
  const std::string weights = "coefficients = [1.0, 2.0, 1.0, 1.0], intercepts = [1.0, 2.0], ";
  EXPECT_TRUE(matches(run("y", "LinearRegressor<" + weights + "targets = 2>", x)[0], scores));
  const auto classes = run(
      "label, scores",
      "LinearClassifier<" + weights + R"(classlabels_ints = [4, 6], post_transform = "SOFTMAX">)",
      x);
  EXPECT_TRUE(holds(classes[0], {6, 6}));
  EXPECT_TRUE(matches(classes[1], softmax(scores, 1), kRounding));
  EXPECT_TRUE(holds(run("y", R"(Normalizer<norm = "L2">)", x)[0], {0.6, -0.8, 0, 0}, kRounding));
  EXPECT_TRUE(
      holds(run("y", "Scaler<offset = [1.0, 2.0], scale = [2.0]>", x)[0], {4, -12, -2, -4}));
  EXPECT_TRUE(
      fails_with([&] { run("y", "LinearRegressor<" + weights + "targets = 2>", ones({1, 3})); },
                 {"4 coefficients do not fit"}));
}

}  // namespace
}  // namespace lazuli::testing
