#include "ir/graphviz.hpp"

#include <algorithm>

#include "ir/print.hpp"

namespace lazuli::ir {
namespace {

// Graphviz reads backslash escapes and HTML entities in a label, so neither may come from a name.
std::string label(std::initializer_list<std::string> lines) {
  constexpr std::size_t kLongestLine = 120;
  std::string out;
  for (const std::string& line : lines) {
    if (!out.empty() && !line.empty()) out += "\\n";
    for (std::size_t i = 0; i < line.size(); ++i) {
      const char c = line[i];
      if (i >= kLongestLine && (c & 0xC0) != 0x80) {
        out += "...";
        break;
      }
      if (c == '"' || c == '\\') out += '\\';
      out += c == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(c) < ' ' ? ' ' : c);
    }
  }
  return cat("label=\"", out, '"');
}

std::string source_line(const Node& node) { return node.where.line() > 0 ? cat(node.where) : ""; }

class DotWriter {
 public:
  DotWriter(const Graph& graph, std::span<const Parameter> parameters,
            std::span<const std::string> backends)
      : graph_(graph),
        parameters_(parameters),
        backends_(backends),
        printer_(graph, parameters),
        roots_(kernel_roots(graph)) {
    out_ =
        "digraph lazuli {\n"
        "  graph [fontname=\"Helvetica\", fontsize=11, labeljust=l, ranksep=0.3, nodesep=0.25];\n"
        "  node [fontname=\"Helvetica\", fontsize=10, shape=box, style=\"rounded,filled\", "
        "fillcolor=white, color=\"#667085\", height=0.3];\n"
        "  edge [fontname=\"Helvetica\", fontsize=9, color=\"#667085\", arrowsize=0.6];\n";
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (!is_input(id)) continue;
      out_ += cat("  v", id, " [shape=ellipse, ", label({printer_.name(id), print_type(graph[id])}),
                  "];\n");
    }
  }

  std::string ops() {
    if (roots_.empty()) {
      for (ValueId id = 0; id < graph_.size(); ++id) add_op(id, "v", {});
    }
    for (std::size_t kernel = 0; kernel < roots_.size(); ++kernel) {
      if (roots_[kernel].empty()) continue;
      out_ +=
          cat("  subgraph cluster_", kernel, " {\n  ", label({title(kernel)}),
              "; style=\"rounded,filled\"; color=\"", backend_colour(backends_[kernel]), "\";\n");
      const std::vector<ValueId> computed = kernel_values(graph_, roots_[kernel]).computed;
      for (const ValueId id : computed) add_op(id, cat('k', kernel, '_'), computed);
      out_ += "  }\n";
    }
    return finish([&](ValueId id) { return vertex(id); });
  }

  std::string kernels() {
    const auto producer = [&](ValueId id) {
      return graph_[id].is_stored() ? cat('k', graph_[id].kernel) : cat('v', id);
    };
    for (std::size_t kernel = 0; kernel < roots_.size(); ++kernel) {
      if (roots_[kernel].empty()) continue;
      const Node& last = graph_[roots_[kernel].back()];
      out_ += cat("  k", kernel, " [href=\"#kernel-", kernel, "\", fillcolor=\"",
                  backend_colour(backends_[kernel]), "\", ",
                  label({cat(kernel, ": ", kernel_name(graph_, roots_[kernel])), print_type(last),
                         source_line(last)}),
                  "];\n");
      for (const ValueId read : kernel_values(graph_, roots_[kernel]).read) {
        if (is_drawn(read)) edges_ += cat("  ", producer(read), " -> k", kernel, ";\n");
      }
    }
    return finish(producer);
  }

 private:
  [[nodiscard]] bool is_input(ValueId id) const {
    const Node& node = graph_[id];
    return node.op == Op::Input &&
           (parameters_.empty() ||
            parameters_[node.attributes.parameter()].kind == Parameter::Kind::Input);
  }
  [[nodiscard]] bool is_drawn(ValueId id) const {
    return is_input(id) ||
           (!is_leaf(graph_[id].op) && graph_[strip_reshapes(graph_, id)].op != Op::Constant);
  }
  [[nodiscard]] std::string title(std::size_t kernel) const {
    return cat("kernel ", kernel, ": ", backends_[kernel]);
  }
  [[nodiscard]] std::string vertex(ValueId id) const {
    return graph_[id].is_stored() ? cat('k', graph_[id].kernel, '_', id) : cat('v', id);
  }

  void add_op(ValueId id, const std::string& prefix, const std::vector<ValueId>& neighbours) {
    const Node& node = graph_[id];
    if (is_leaf(node.op) || !is_drawn(id)) return;
    const std::string line = source_line(node);
    out_ += cat("  ", prefix, id, " [", node.is_stored() ? "penwidth=2, " : "",
                label({printer_.definition(id, true),
                       cat(print_type(node), line.empty() ? "" : "  ", line)}),
                "];\n");
    for (const ValueId input : node.inputs) {
      if (!is_drawn(input)) continue;
      const bool is_local = std::ranges::binary_search(neighbours, input);
      edges_ += cat("  ", is_local ? cat(prefix, input) : vertex(input), " -> ", prefix, id, ";\n");
    }
  }

  // Edges come last, since one inside a cluster would pull both of its ends in.
  template <class Vertex>
  std::string finish(Vertex vertex_of) {
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const ValueId output = graph_.outputs[i];
      const ValueId id = roots_.empty() ? output : strip_reshapes(graph_, output);
      out_ += cat("  out", i, " [shape=ellipse, ",
                  label({cat("output ", i), print_type(graph_[output])}), "];\n");
      const bool has_vertex =
          is_drawn(id) && (roots_.empty() || graph_[id].is_stored() || is_input(id));
      if (has_vertex) edges_ += cat("  ", vertex_of(id), " -> out", i, ";\n");
    }
    return out_ + edges_ + "}\n";
  }

  const Graph& graph_;
  std::span<const Parameter> parameters_;
  std::span<const std::string> backends_;
  Printer printer_;
  std::vector<std::vector<ValueId>> roots_;
  std::string out_;
  std::string edges_;
};

}  // namespace

std::string_view backend_colour(std::string_view backend) {
  if (backend == "opencl") return "#d2f0dc";
  return backend == "llvm" ? "#d3e3fd" : backend == "onednn" ? "#fde3bf" : "#e4e7ec";
}

std::string ops_as_dot(const Graph& graph, std::span<const Parameter> parameters,
                       std::span<const std::string> backends) {
  return DotWriter(graph, parameters, backends).ops();
}

std::string kernels_as_dot(const Graph& graph, std::span<const Parameter> parameters,
                           std::span<const std::string> backends) {
  return DotWriter(graph, parameters, backends).kernels();
}

}  // namespace lazuli::ir
