#include "frontend/driver/family.hpp"

#include <array>
#include <cmath>

#include "ir/control.hpp"
#include "ir/each_size.hpp"

namespace lazuli::frontend {
namespace {

constexpr std::size_t kMaxOutlines = 64;
constexpr std::size_t kMaxOutlineBytes = std::size_t{24} << 20;

// The constants that could be sizes. A pass may round differently for one that it can see: a small
// one in a formula that it knows, or an exponent. Those must therefore stay what they are.
std::vector<bool> find_counts(const ir::Graph& graph) {
  constexpr double kLeast = 3, kMost = 0x1p52;
  std::vector<bool> is_count(graph.nodes.size());
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == ir::Op::Pow) is_count[node.inputs[1]] = false;
    if (node.op != ir::Op::Constant) continue;
    const auto value = ir::decode<double>(node.attributes.bits(), node.dtype);
    is_count[id] =
        std::abs(value) >= kLeast && std::abs(value) <= kMost && value == std::trunc(value);
  }
  return is_count;
}

// In the order of `Member::numbers`.
void change_numbers(ir::Graph& graph, const auto& change) {
  const std::vector<bool> is_count = find_counts(graph);
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    ir::Node& node = graph[id];
    ir::change_sizes(node, change);
    if (is_count[id])
      ir::set_count(node, change(ir::decode<std::int64_t>(node.attributes.bits(), node.dtype)));
  }
}

}  // namespace

Member::Member(const ir::Graph& graph) {
  const std::vector<bool> is_count = find_counts(graph);
  structure.reserve(6 * graph.nodes.size());
  numbers.reserve(3 * graph.nodes.size());
  ir::append_key(structure, graph.outputs);
  ir::append_key(structure, graph.wanted);
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    const ir::Dims& words = node.attributes.words();
    const std::size_t starts =
        info(node.op).attributes == ir::AttributeKind::Window ? node.shape.size() : 0;
    const std::size_t kept = is_count[id] ? 0 : words.size() - starts;
    structure.push_back(static_cast<std::int64_t>(
        node.inputs.size() << 32 | node.post_ops.size() << 24 | node.shape.size() << 16 |
        static_cast<std::size_t>(node.dtype) << 8 | static_cast<std::size_t>(node.op)));
    structure.push_back(static_cast<std::int64_t>(kept));
    structure.insert(structure.end(), words.end() - kept, words.end());
    structure.insert(structure.end(), node.inputs.begin(), node.inputs.end());
    for (const ir::PostOp& post_op : node.post_ops) ir::append_key(structure, post_op);
    if (is_control(node.op)) ir::append_key(structure, node.attributes.bodies()->key);
    // An error in a run names one of these lines.
    if (can_throw(node.op) || is_collective(node.op) ||
        (!graph.outputs.empty() && id == graph.outputs[0])) {
      structure.push_back(reinterpret_cast<std::intptr_t>(node.where.file()));
      structure.push_back(node.where.line());
    }
    numbers.insert(numbers.end(), node.shape.begin(), node.shape.end());
    numbers.insert(numbers.end(), words.begin(), words.begin() + starts);
    if (is_count[id])
      numbers.push_back(ir::decode<std::int64_t>(node.attributes.bits(), node.dtype));
  }
}

ir::Graph renumbered(ir::Graph graph, const Numbers& numbers) {
  auto next = numbers.begin();
  change_numbers(graph, [&](ir::Size /*number*/) { return ir::Size(*next++); });
  return graph;
}

Family::Family(Numbers first) : first_(std::move(first)), size_of_(first_.size(), kFixed) {}

std::optional<Numbers> Family::sizes_in(const Numbers& numbers) const {
  Numbers sizes;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const int size = size_of_[i];
    if (size == std::ssize(sizes)) sizes.push_back(numbers[i]);
    if (numbers[i] != (size == kFixed ? first_[i] : sizes[size])) return std::nullopt;
  }
  return sizes;
}

std::optional<Numbers> Family::rest_after(const Numbers& numbers) const {
  const std::optional<Numbers> sizes = sizes_in(numbers);
  if (!sizes) return std::nullopt;
  Numbers rest(first_.begin() + std::ssize(numbers), first_.end());
  for (std::size_t i = 0; i < rest.size(); ++i) {
    const int size = size_of_[numbers.size() + i];
    if (size >= std::ssize(*sizes)) return std::nullopt;
    if (size != kFixed) rest[i] = (*sizes)[size];
  }
  return rest;
}

Family Family::widened(const Numbers& numbers) const {
  Family wider(first_);
  std::map<std::array<std::int64_t, 3>, int> sizes;  // By all that their numbers have been.
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (size_of_[i] == kFixed && numbers[i] == first_[i]) continue;
    wider.size_of_[i] =
        sizes.try_emplace({size_of_[i], first_[i], numbers[i]}, static_cast<int>(sizes.size()))
            .first->second;
  }
  return wider;
}

ir::Graph Family::with_sizes(ir::Graph graph) const {
  std::size_t next = 0;
  change_numbers(graph, [&](ir::Size number) {
    const int size = size_of_[next++];
    return size == kFixed ? number : ir::SizeRecorder::given(size);
  });
  return graph;
}

void Family::add(std::shared_ptr<const Outline> outline) {
  outlines_.insert(outlines_.begin(), std::move(outline));
  while (outlines_.size() > kMaxOutlines ||
         (outlines_.size() > 1 && cached_bytes() > kMaxOutlineBytes))
    outlines_.pop_back();
}

std::size_t Family::cached_bytes() const {
  std::size_t bytes = first_.size() * (sizeof(first_[0]) + sizeof(size_of_[0]));
  for (const auto& outline : outlines_) bytes += outline->cached_bytes();
  return bytes;
}

}  // namespace lazuli::frontend
