#include "passes/plan/product_writer.hpp"

#include <algorithm>
#include <map>

#include "ir/instr_builder.hpp"
#include "ir/loop_axes.hpp"
#include "passes/plan/lower.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::InstrId;
using ir::LoopProgram;
using ir::ValueId;
using Values = std::span<const ValueId>;

bool is_elementwise(const LoopProgram& program) {
  return !program.has_rows() && !program.has_lookup();
}

// Joins a loop that reads products with the post-ops of those products. Either may need the other,
// since the operand of a post-op can be a result of the loop, or another product.
class EpilogueWriter {
 public:
  EpilogueWriter(const ir::Graph& graph, const ProductWriter& kernel, Values products,
                 const ir::Layout& layout)
      : graph_(graph), kernel_(kernel), products_(products), layout_(layout) {}

  std::optional<LoopProgram> write(Values results) {
    if (!lower_loop(results)) return std::nullopt;
    program_.axes = loop_.program.axes;
    in_order_ = ir::strides_in(program_, layout_, layout_.shape);
    copies_.assign(loop_.program.instrs.size(), -1);
    for (const ValueId id : results) {
      const InstrId value = value_of(id);
      ir::Access access = is_product(id) ? ir::Access{0, 0, in_order_} : store_of(id).second;
      access.buffer = kernel_.buffer_of(id);
      program_.stores.push_back({value, add(std::move(access))});
    }
    return fits_ ? std::optional(std::move(program_)) : std::nullopt;
  }

 private:
  [[nodiscard]] bool is_product(ValueId id) const { return std::ranges::count(products_, id) > 0; }

  bool lower_loop(Values results) {
    std::vector<ValueId>& roots = loop_roots_;
    roots.assign(results.begin(), results.end());
    for (const ValueId product : products_) {
      for (const ValueId operand : Values(graph_[product].inputs).subspan(2)) {
        const ValueId base = as_strided(graph_, operand).base;
        if (kernel_.is_computed(base)) roots.push_back(base);
      }
    }
    std::erase_if(roots, [&](ValueId id) { return is_product(id); });
    std::ranges::sort(roots);
    roots.erase(std::ranges::unique(roots).begin(), roots.end());
    loop_.program = ir::loop_over(layout_.shape);
    if (roots.empty()) return true;
    if (std::ranges::any_of(roots, [&](ValueId id) { return is_contraction(graph_[id].op); }))
      return false;
    std::optional<Loop> loop = try_lower_loop(graph_, roots);
    if (!loop || !is_elementwise(loop->program)) return false;
    loop_ = std::move(*loop);
    const std::vector<ir::Access>& accesses = loop_.program.accesses;
    const auto link = std::ranges::find_if(accesses, [&](const ir::Access& access) {
      return access.buffer != ir::kNoBuffer && is_product(loop_.buffers[access.buffer]);
    });
    // A loop that reads no product is then the operand of a post-op.
    return ir::align_axes(loop_.program,
                          link != accesses.end() ? static_cast<int>(link - accesses.begin())
                                                 : loop_.program.stores[0].access,
                          layout_);
  }

  [[nodiscard]] std::pair<InstrId, ir::Access> store_of(ValueId id) const {
    for (const ir::Store& store : loop_.program.stores) {
      const ir::Access& access = loop_.program.accesses[store.access];
      if (loop_.buffers[access.buffer] == id) return {store.value, access};
    }
    internal_error("an epilogue lacks a value");
  }

  int add(ir::Access access) {
    program_.accesses.push_back(std::move(access));
    return static_cast<int>(program_.accesses.size() - 1);
  }

  // A value of the kernel exists only at the current point, and only if this part computes it.
  InstrId read(ValueId id, ir::Access access) {
    if (!kernel_.is_computed(id)) {
      access.buffer = kernel_.buffer_of(id);
      return builder_.load(add(std::move(access)), graph_[id].dtype);
    }
    fits_ = fits_ && (is_product(id) || std::ranges::binary_search(loop_roots_, id)) &&
            access.offset == 0 &&
            access.strides == (is_product(id) ? in_order_ : store_of(id).second.strides);
    return fits_ ? value_of(id) : builder_.constant(0, graph_[id].dtype);
  }

  InstrId value_of(ValueId id) {
    if (!is_product(id)) return copy(store_of(id).first);
    if (const auto known = finished_.find(id); known != finished_.end()) return known->second;
    const ir::Node& node = graph_[id];
    const int tile = static_cast<int>(std::ranges::find(products_, id) - products_.begin());
    const InstrId sum =
        builder_.load(ir::add_access(program_, ir::tile_buffer(tile),
                                     ir::Layout::row_major(layout_.shape), layout_.shape),
                      ir::at_least_32_bits(node.dtype));
    const InstrId value = builder_.apply_post_ops(
        builder_.apply(ir::Op::Cast, node.dtype, {sum}), node.post_ops, [&](int number) {
          const auto [base, layout] = as_strided(graph_, node.inputs[2 + number]);
          return read(base, {0, layout.offset, ir::strides_in(program_, layout, node.shape)});
        });
    return finished_[id] = value;
  }

  InstrId copy(InstrId id) {
    if (copies_[id] >= 0) return copies_[id];
    ir::Instr instr = loop_.program.instrs[id];
    if (instr.kind == ir::Instr::Kind::Load) {
      const ir::Access& access = loop_.program.accesses[instr.access];
      return copies_[id] = read(loop_.buffers[access.buffer], access);
    }
    for (InstrId& arg : instr.args) arg = copy(arg);
    if (instr.access >= 0) instr.access = add(loop_.program.accesses[instr.access]);
    return copies_[id] = builder_.add(std::move(instr));
  }

  const ir::Graph& graph_;
  const ProductWriter& kernel_;
  Values products_;
  const ir::Layout& layout_;
  std::vector<ValueId> loop_roots_;
  Loop loop_;
  LoopProgram program_;
  ir::InstrBuilder builder_{program_};
  ir::Sizes in_order_;  // The strides at which a product is read where it is made.
  std::vector<InstrId> copies_;
  std::map<ValueId, InstrId> finished_;
  bool fits_ = true;
};

}  // namespace

ir::Layout transposed(ir::Layout layout) {
  const std::size_t last = layout.shape.size() - 1;
  std::swap(layout.shape[last - 1], layout.shape[last]);
  std::swap(layout.strides[last - 1], layout.strides[last]);
  return layout;
}

ProductWriter::ProductWriter(const ir::Graph& graph, Values roots, const ir::KernelValues& values)
    : graph_(graph), roots_(roots), values_(values) {}

bool ProductWriter::is_root(ValueId id) const { return std::ranges::binary_search(roots_, id); }

bool ProductWriter::is_computed(ValueId id) const {
  return std::ranges::binary_search(values_.computed, id);
}

int ProductWriter::buffer_of(ValueId id) const {
  return static_cast<int>(
      is_root(id) ? std::ssize(values_.read) + (std::ranges::find(roots_, id) - roots_.begin())
                  : std::ranges::lower_bound(values_.read, id) - values_.read.begin());
}

std::optional<ir::Factor> ProductWriter::factor(ValueId operand, bool is_transposed) const {
  auto [base, layout] = as_strided(graph_, operand);
  if (is_transposed) layout = transposed(std::move(layout));
  const DType dtype = graph_[operand].dtype;
  if (!is_computed(base))
    return ir::converted({buffer_of(base), layout}, dtype, ir::at_least_32_bits(dtype));

  std::optional<Loop> loop = is_root(base) ? std::nullopt : try_lower_loop(graph_, {base});
  if (!loop || !is_elementwise(loop->program)) return std::nullopt;
  LoopProgram& program = loop->program;
  const int store = program.stores[0].access;
  if (!ir::align_axes(program, store, layout)) return std::nullopt;
  for (ir::Access& access : std::span(program.accesses).first(store)) {
    if (access.buffer == ir::kNoBuffer) continue;
    if (is_computed(loop->buffers[access.buffer])) return std::nullopt;
    access.buffer = buffer_of(loop->buffers[access.buffer]);
  }
  const ir::Layout dense = ir::Layout::row_major(layout.shape);
  program.accesses[store] = {ir::tile_buffer(0), 0, ir::strides_in(program, dense, dense.shape)};
  return ir::converted({ir::kNoBuffer, dense, std::move(program)}, dtype,
                       ir::at_least_32_bits(dtype));
}

std::optional<LoopProgram> ProductWriter::epilogue(Values products, Values results,
                                                   const ir::Layout& layout) const {
  return EpilogueWriter(graph_, *this, products, layout).write(results);
}

ir::Step ProductWriter::step(ir::Work work) const {
  ir::Step step{0, std::move(work), values_.read, values_.read.size()};
  std::ranges::copy(roots_, std::back_inserter(step.buffers));
  return step;
}

namespace {

std::optional<ir::FusedProduct> fuse(const ir::Graph& graph, const ProductWriter& writer,
                                     std::optional<ir::Factor> a, Values products, Values results) {
  const ir::Node& first = graph[products[0]];
  if (!a) return std::nullopt;
  ir::FusedProduct fused{ir::at_least_32_bits(first.dtype), first.shape, std::move(*a), {}};
  if (first.op != ir::Op::Matmul) fused.convolution = first.convolution();
  for (const ValueId id : products) {
    const ir::Node& node = graph[id];
    if (node.op != first.op || node.inputs[0] != first.inputs[0] || node.shape != first.shape ||
        graph[node.inputs[1]].shape != graph[first.inputs[1]].shape) {
      return std::nullopt;
    }
    std::optional<ir::Factor> b = writer.factor(node.inputs[1], false);
    if (!b) return std::nullopt;
    fused.b.push_back(std::move(*b));
    fused.is_quantized = fused.is_quantized || is_quantized(graph, node);
  }
  auto epilogue = writer.epilogue(products, results, ir::Layout::row_major(first.shape));
  if (!epilogue) return std::nullopt;
  fused.epilogue = std::move(*epilogue);
  return fused;
}

std::optional<ir::FusedProduct> fuse_convolutions(const ir::Graph& graph,
                                                  const ProductWriter& writer, ValueId first,
                                                  ValueId second, Values roots) {
  const auto [between, layout] = as_strided(graph, graph[second].inputs[0]);
  if (graph[first].op != ir::Op::Conv || graph[second].op != ir::Op::Conv ||
      graph[first].dtype != graph[second].dtype || !writer.is_computed(between) ||
      writer.is_root(between) || layout.shape != graph[first].shape || layout.offset != 0 ||
      !layout.is_row_major()) {
    return std::nullopt;
  }
  auto feeder =
      fuse(graph, writer, writer.factor(graph[first].inputs[0], false), {&first, 1}, {&between, 1});
  auto fused = fuse(graph, writer, ir::Factor{ir::kNoBuffer, layout}, {&second, 1}, roots);
  if (!feeder || !fused || feeder->dtype != graph[between].dtype) return std::nullopt;
  LoopProgram& program = feeder->epilogue;
  ir::Access& store = program.accesses[program.stores[0].access];
  if (store.strides != ir::strides_in(program, layout, layout.shape)) return std::nullopt;
  store.buffer = ir::tile_buffer(0);
  fused->feeder = std::make_shared<const ir::FusedProduct>(std::move(*feeder));
  return fused;
}

}  // namespace

std::optional<ir::Step> try_lower_products(const ir::Graph& graph, const ProductWriter& writer,
                                           Values products, Values roots) {
  const ir::Node& first = graph[products[0]];
  std::optional<ir::FusedProduct> fused;
  if (first.op == ir::Op::Matmul || products.size() == 1) {
    fused = fuse(graph, writer, writer.factor(first.inputs[0], false), products, roots);
  } else if (products.size() == 2) {
    fused = fuse_convolutions(graph, writer, products[0], products[1], roots);
  }
  return fused ? std::optional(writer.step(std::move(*fused))) : std::nullopt;
}

}  // namespace lazuli::passes
