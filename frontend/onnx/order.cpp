// Puts each node after those whose outputs it reads, and checks that every name has one definition.
// The standard asks for that order, but tools that edit a model often append their nodes.
#include <algorithm>
#include <set>

#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

std::string describe(const proto::NodeProto& node) {
  return cat(label_of(node), " (node ", origin_of(node).number, ")");
}

// The positions of the nodes, each after its sources. Nodes that are in order stay as they are.
// The search keeps its own stack, since a chain of nodes may be very long.
std::vector<int> depth_first_order(const Nodes& nodes, std::vector<std::vector<int>> sources) {
  enum class Mark : std::uint8_t { New, Open, Placed };
  std::vector<Mark> marks(nodes.size(), Mark::New);
  std::vector<int> order;
  for (int first = 0; first < nodes.size(); ++first) {
    if (marks[first] == Mark::Placed) continue;
    for (std::vector<int> path{first}; !path.empty();) {
      const int node = path.back();
      marks[node] = Mark::Open;
      if (sources[node].empty()) {
        marks[node] = Mark::Placed;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const int source = sources[node].back();
      sources[node].pop_back();
      if (marks[source] == Mark::New) path.push_back(source);
      if (marks[source] != Mark::Open) continue;
      fail("the nodes cannot be topologically sorted: they form a cycle, in which ",
           describe(nodes[node]), " needs ", describe(nodes[source]));
    }
  }
  return order;
}

// The names of one graph or function. They hide those of the graphs around it.
class Namespace {
 public:
  explicit Namespace(const Namespace* outer = nullptr) : outer_(outer) {}

  void sort(proto::GraphProto& graph) {
    for (const auto& input : graph.input()) define(input.name(), kGiven);
    for (const auto& weight : graph.initializer()) define(weight.name(), kGiven);
    for (const auto& weight : graph.sparse_initializer()) define(weight.values().name(), kGiven);
    sort(*graph.mutable_node());
    for (const auto& output : graph.output()) {
      if (!has(output.name())) fail("nothing computes the output \"", output.name(), '"');
      if (!writers_.contains(output.name())) outer_reads_.insert(output.name());
    }
  }

  void sort(proto::FunctionProto& function) {
    for (const std::string& input : function.input()) define(input, kGiven);
    sort(*function.mutable_node());
    for (proto::AttributeProto& fallback : *function.mutable_attribute_proto()) {
      if (fallback.has_g()) Namespace(this).sort(*fallback.mutable_g());
    }
  }

 private:
  static constexpr int kGiven = -1;  // The writer of an input or a weight.

  void define(const std::string& name, int writer) {
    if (name.empty()) fail("an input or a weight has no name");
    if (!writers_.emplace(name, writer).second) fail("the name \"", name, "\" is defined twice");
  }

  [[nodiscard]] bool has(const std::string& name) const {
    return writers_.contains(name) || outer_has(name);
  }
  [[nodiscard]] bool outer_has(const std::string& name) const {
    return outer_ != nullptr && outer_->has(name);
  }

  // The node's inputs, and what its subgraphs take from around them. This sorts those on the way.
  Names reads_of(proto::NodeProto& node) const {
    Names reads(node.input().begin(), node.input().end());
    std::erase(reads, "");
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      Namespace inner(this);
      inner.sort(*attribute.mutable_g());
      reads.insert(reads.end(), inner.outer_reads_.begin(), inner.outer_reads_.end());
    }
    return reads;
  }

  // The positions of the nodes whose outputs this one reads.
  std::vector<int> sources_of(proto::NodeProto& node, int position) {
    std::vector<int> sources;
    for (const std::string& name : reads_of(node)) {
      if (!has(name)) {
        fail("the nodes cannot be topologically sorted: nothing computes \"", name, "\", which ",
             describe(node), " reads");
      }
      const auto writer = writers_.find(name);
      if (writer == writers_.end()) {
        outer_reads_.insert(name);
      } else if (writer->second >= position && outer_has(name)) {
        fail(describe(node), " reads \"", name,
             "\", which is defined both later in its subgraph and outside it");
      } else if (writer->second != kGiven) {
        sources.push_back(writer->second);
      }
    }
    return sources;
  }

  void sort(Nodes& nodes) {
    for (int i = 0; i < nodes.size(); ++i) {
      for (const std::string& output : nodes[i].output()) {
        if (!output.empty()) define(output, i);
      }
    }
    std::vector<std::vector<int>> sources(nodes.size());
    for (int i = 0; i < nodes.size(); ++i) sources[i] = sources_of(nodes[i], i);
    Nodes sorted;
    for (const int i : depth_first_order(nodes, std::move(sources))) sorted.Add()->Swap(&nodes[i]);
    nodes.Swap(&sorted);
  }

  const Namespace* outer_;
  std::unordered_map<std::string, int> writers_;  // The position of the node that writes each name.
  std::set<std::string> outer_reads_;
};

}  // namespace

void sort_nodes(proto::ModelProto& model) {
  Namespace().sort(*model.mutable_graph());
  for (proto::FunctionProto& function : *model.mutable_functions()) Namespace().sort(function);
}

}  // namespace lazuli::onnx
