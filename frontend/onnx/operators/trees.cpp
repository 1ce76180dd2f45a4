// Ensembles of decision trees, from the domain ai.onnx.ml. Every row goes down every tree at once,
// with a few gathers for each level.
#include <algorithm>
#include <cmath>
#include <set>

#include "frontend/onnx/operators/classical.hpp"

namespace lazuli::onnx {
namespace {

constexpr std::int64_t kMaxLeafWeights = std::int64_t{1} << 28;

// How a feature can compare with a threshold. A node has a bit for each that takes its true branch.
enum Outcome : std::uint8_t { Less = 1, Equal = 2, Greater = 4, Missing = 8 };

// Nothing for a leaf.
std::optional<int> outcomes_of(const std::string& mode) {
  if (mode == "LEAF") return std::nullopt;
  if (mode == "BRANCH_LEQ") return Less | Equal;
  if (mode == "BRANCH_LT") return Less;
  if (mode == "BRANCH_GTE") return Greater | Equal;
  if (mode == "BRANCH_GT") return Greater;
  if (mode == "BRANCH_EQ") return Equal;
  if (mode == "BRANCH_NEQ") return Less | Greater | Missing;
  fail("the mode \"", mode, "\" of a node is not supported");
}

Shape list_of(const Call& call, const std::string& name, std::size_t count) {
  const auto& list = call.attribute<Shape>(name);
  if (list.size() != count) fail(name, " must have ", count, " numbers, not ", list.size());
  return list;
}

// The nodes of all trees, by their position in the attributes. A leaf leads to itself.
class Forest {
 public:
  Forest(const Call& call, std::int64_t feature_count)
      : thresholds_(floats_of(call, "nodes_values")) {
    const auto& modes = call.attribute<Names>("nodes_modes");
    const std::size_t count = modes.size();
    if (count == 0 || thresholds_.size() != count) fail("it needs nodes, and a value for each");
    const Shape trees = list_of(call, "nodes_treeids", count),
                ids = list_of(call, "nodes_nodeids", count),
                features = list_of(call, "nodes_featureids", count),
                if_true = list_of(call, "nodes_truenodeids", count),
                if_false = list_of(call, "nodes_falsenodeids", count);
    const Shape tracks = call.integers("nodes_missing_value_tracks_true", count, 0);
    std::set<std::int64_t> seen;
    for (std::int64_t i = 0; i < std::ssize(modes); ++i) {
      if (!positions_.try_emplace({trees[i], ids[i]}, i).second)
        fail("tree ", trees[i], " has node ", ids[i], " twice");
      if (seen.insert(trees[i]).second) roots_.push_back(i);
    }
    for (std::int64_t i = 0; i < std::ssize(modes); ++i) {
      const std::optional<int> outcomes = outcomes_of(modes[i]);
      if (outcomes && (features[i] < 0 || features[i] >= feature_count))
        fail("a node reads feature ", features[i], ", and the input has ", feature_count);
      is_leaf_.push_back(!outcomes);
      features_.push_back(outcomes ? features[i] : 0);
      outcomes_.push_back(outcomes.value_or(0) | (tracks[i] != 0 ? Missing : 0));
      children_.push_back(outcomes ? position(trees[i], if_false[i]) : i);
      children_.push_back(outcomes ? position(trees[i], if_true[i]) : i);
    }
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(features_); }

  [[nodiscard]] std::int64_t position(std::int64_t tree, std::int64_t id) const {
    const auto found = positions_.find({tree, id});
    if (found == positions_.end()) fail("tree ", tree, " has no node ", id);
    return found->second;
  }

  // For each row and each tree, the position of the leaf that it reaches.
  [[nodiscard]] NDArray leaves(const NDArray& x) const {
    const NDArray features = array(features_), thresholds = float_array(thresholds_, x.dtype()),
                  outcomes = array(outcomes_), children = array(children_);
    NDArray at = broadcast_to(array(roots_), {x.shape(0), std::ssize(roots_)});
    for (std::int64_t left = depth(); left > 0; --left) {
      const NDArray value = take_along_axis(x, take(features, at), 1),
                    threshold = take(thresholds, at);
      const NDArray outcome =
          where(value < threshold, +Less,
                where(value == threshold, +Equal, where(value > threshold, +Greater, +Missing)));
      at = take(children, 2 * at + ((take(outcomes, at) & outcome) != 0).astype(DType::Int64));
    }
    return at;
  }

 private:
  [[nodiscard]] std::int64_t depth() const {
    std::set<std::int64_t> level(roots_.begin(), roots_.end());
    for (std::int64_t depth = 0; depth <= std::min(size(), kMaxSteps); ++depth) {
      std::set<std::int64_t> next;
      for (const std::int64_t i : level) {
        if (!is_leaf_[i]) next.insert({children_[2 * i], children_[2 * i + 1]});
      }
      if (next.empty()) return depth;
      level = std::move(next);
    }
    fail("a tree has a cycle, or more than ", kMaxSteps, " levels");
  }

  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> positions_;
  Reals thresholds_;
  Shape roots_, features_, outcomes_;
  Shape children_;  // Two for each node: the false branch, and the true one.
  std::vector<bool> is_leaf_;
};

// What each tree gives each row, as (rows, trees, columns). `prefix` starts the names of the
// attributes that hold the leaves' weights. With one column, every weight goes there.
NDArray votes(const Call& call, const std::string& prefix, std::int64_t columns, double absent) {
  const NDArray x = features_of(call);
  const Forest forest(call, x.shape(1));
  if (columns < 1 || columns > kMaxLeafWeights / forest.size())
    fail("it needs at least one target or class, and at most 2^28 of them over all nodes");
  const Reals weights = floats_of(call, prefix + "weights");
  const Shape trees = list_of(call, prefix + "treeids", weights.size()),
              nodes = list_of(call, prefix + "nodeids", weights.size()),
              ids = list_of(call, prefix + "ids", weights.size());
  Reals table(forest.size() * columns, absent);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::int64_t column = columns == 1 ? 0 : ids[i];
    if (column < 0 || column >= columns)
      fail(prefix, "ids has ", ids[i], ", which is out of range");
    double& total = table[forest.position(trees[i], nodes[i]) * columns + column];
    total = (total == absent ? 0 : total) + weights[i];
  }
  return take(reshape(float_array(table, x.dtype()), {forest.size(), columns}), forest.leaves(x),
              0);
}

NDArray with_base_values(const Call& call, const NDArray& scores) {
  const Reals base = floats_of(call, "base_values");
  if (base.empty()) return scores;
  if (base.size() != 1 && std::ssize(base) != scores.shape(1))
    fail("it has ", base.size(), " base_values for ", scores.shape(1), " scores");
  return scores + float_array(base, scores.dtype());
}

NDArray regress(Call& call) {
  enum class Aggregate : std::uint8_t { Sum, Average, Min, Max };
  using enum Aggregate;
  const auto how = call.choice<Aggregate>(
      "aggregate_function", {{"SUM", Sum}, {"AVERAGE", Average}, {"MIN", Min}, {"MAX", Max}});
  const double absent = how == Min ? HUGE_VAL : how == Max ? -HUGE_VAL : 0;
  const NDArray all = votes(call, "target_", call.integer("n_targets"), absent);
  const NDArray y = how == Sum       ? sum(all, 1)
                    : how == Average ? mean(all, 1)
                    : how == Min     ? min(all, 1)
                                     : max(all, 1);
  return final_scores(call, with_base_values(call, where(y == absent, 0, y)));
}

// Of two classes, the trees may score only one, which then stands for the second. As in ONNX
// Runtime, that score is a probability if no weight is negative, and otherwise a margin.
Arrays classify(Call& call) {
  const std::int64_t classes = std::ssize(call.attribute<Shape>("classlabels_int64s"));
  const auto& ids = call.attribute<Shape>("class_ids");
  const bool is_binary = classes == 2 && std::set(ids.begin(), ids.end()).size() == 1;
  NDArray scores = sum(votes(call, "class_", is_binary ? 1 : classes, 0), 1);
  if (!is_binary) {
    scores = with_base_values(call, scores);
  } else {
    const Reals base = floats_of(call, "base_values");
    const bool is_probability = call.text("post_transform") == "NONE" &&
                                std::ranges::min(floats_of(call, "class_weights")) >= 0;
    const NDArray second = scores + (base.empty() ? 0 : base.back());
    scores = concatenate({is_probability ? 1 - second : -second, second}, 1);
  }
  return {best_labels(call, "classlabels_int64s", scores), final_scores(call, scores)};
}

}  // namespace

Family tree_operators() {
  static const std::string shared =
      "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates "
      "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
      "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform ";
  static const std::string of_classifier = shared +
                                           "class_ids class_nodeids class_treeids class_weights "
                                           "class_weights_as_tensor classlabels_int64s";
  static const std::string of_regressor = shared +
                                          "aggregate_function n_targets target_ids target_nodeids "
                                          "target_treeids target_weights target_weights_as_tensor";
  return {
      {"ai.onnx.ml.TreeEnsembleClassifier", classify, of_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", regress, of_regressor},
  };
}

}  // namespace lazuli::onnx
