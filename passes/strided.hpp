// Values as strided views of buffers, for the ops that must read their operands from memory.
#pragma once

#include "ir/graph.hpp"
#include "ir/work.hpp"

namespace lazuli::passes {

struct Strided {
  ir::ValueId base = ir::kNoValue;  // Must be in memory.
  ir::Layout layout;                // Of the value, in the buffer of `base`.
};

// Looks through as many views as strides can express. The answer depends on nothing but the graph's
// structure, so that every pass gets the same one.
Strided as_strided(const ir::Graph& graph, ir::ValueId id);

// From a position in a gather's result to that of its index, and to that of its element in the
// source's buffer if the index were 0.
struct GatherLayouts {
  ir::Layout in_indices;
  ir::Layout in_source;
};
GatherLayouts gather_layouts(const ir::Graph& graph, const ir::Node& gather);

// The call that a matmul or a convolution stands for.
ir::Contraction contraction_of(const ir::Graph& graph, const ir::Node& node);
// And that of any op that is a call, and not a loop: also a scan, a sort, a scatter, a library
// call or a collective.
ir::Work call_of(const ir::Graph& graph, const ir::Node& node);

// Keeps the rows of a segment sum's terms apart, so that the axes of their loop refine them.
ir::Layout rows_apart(const ir::Node& terms);

// The operands that the op reads from memory, as strided views.
std::span<const ir::ValueId> strided_operands(const ir::Node& node);

// Whether the `quantized` pass has put the work on a contraction's factors inside its kernel.
bool is_quantized(const ir::Graph& graph, const ir::Node& product);
// The values from which such a kernel reads its two factors.
std::vector<ir::ValueId> factor_sources(const ir::Graph& graph, const ir::Node& product);

// As ir::kernel_values, but it also reads the base of each such view. That is another value only if
// the view is stored too, for some other reason.
ir::KernelValues kernel_values_and_bases(const ir::Graph& graph,
                                         const std::vector<ir::ValueId>& roots);

}  // namespace lazuli::passes
