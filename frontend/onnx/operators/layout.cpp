// Operators that rearrange elements.
#include <algorithm>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

Shape required(const Call& call, std::string_view name, int input) {
  const std::optional<Shape> list = call.integers(name, input);
  if (!list) fail("it needs its ", name);
  return *list;
}

// The axes that `count` other numbers are about: by default the first ones.
Shape axes_for(const Call& call, int input, std::size_t count) {
  const Shape axes = call.integers("axes", input).value_or(ir::counting(0, count));
  if (axes.size() != count) fail("the axes ", axes, " must be ", count, " in number");
  return frontend::normalize_axes(axes, call.shape(0).size(), call.shape(0));
}

NDArray reshaped(Call& call) {
  Shape shape = call.integers(1);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && !call.flag("allowzero")) shape[i] = call.value(0).tensor().shape(i);
  }
  return reshape(call[0], shape);
}

NDArray flattened(Call& call) {
  const Shape shape = call.shape(0);
  const std::int64_t cut =
      call.integer("axis") == std::ssize(shape) ? std::ssize(shape) : call.axis();
  return reshape(call[0], {ir::element_count(ir::part(shape, 0, cut)),
                           ir::element_count(ir::part(shape, cut, shape.size()))});
}

NDArray squeezed(Call& call) {
  const std::optional<Shape> axes = call.integers("axes", 1);
  const bool takes_all = !axes || (axes->empty() && call.has("axes"));
  return takes_all ? squeeze(call[0]) : squeeze(call[0], *axes);
}

NDArray transposed(Call& call) {
  return call.has("perm") ? transpose(call[0], call.attribute<Shape>("perm")) : transpose(call[0]);
}

// Unlike `broadcast_to`, it keeps a size where the new shape has 1.
NDArray expanded(Call& call) {
  const Shape shape = call.integers(1);
  return broadcast_to(call[0], ir::broadcast_shapes(call.shape(0), shape).value_or(shape));
}

NDArray tiled(Call& call) {
  const Shape counts = call.integers(1);
  if (counts.size() != call.shape(0).size())
    fail("the repeats ", counts, " must have one number for each axis of ", call.shape(0));
  return tile(call[0], counts);
}

NDArray sliced(Call& call) {
  const Shape starts = required(call, "starts", 1), ends = required(call, "ends", 2);
  const Shape steps = call.has(4) ? call.integers(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size())
    fail("the starts ", starts, ", ends ", ends, " and steps ", steps, " differ in length");
  const Shape shape = call.shape(0);
  std::vector<Index> index(shape.size(), Slice{});
  for (std::size_t i = 0; const std::int64_t axis : axes_for(call, 3, starts.size())) {
    // Going backwards, NumPy would find nothing from a start before the first element.
    index[axis] = Slice{std::max(starts[i], -shape[axis]), ends[i], steps[i]};
    ++i;
  }
  return call[0](index);
}

Arrays parts(Call& call) {
  const std::int64_t axis = call.axis(), size = call.shape(0)[axis];
  const std::int64_t count = call.output_count();
  if (call.integer_or("num_outputs", count) != count) fail("num_outputs must be ", count);
  std::optional<Shape> sizes = call.integers("split", 1);
  if (!sizes) {
    if (!call.has("num_outputs")) return split(call[0], count, axis);
    sizes = Shape(count, ir::ceil_div(size, count));
    sizes->back() = size - (count - 1) * sizes->front();
  }
  if (std::ssize(*sizes) != count) fail("the sizes ", *sizes, " are not for ", count, " outputs");
  return split_into(call[0], *sizes, axis);
}

NDArray padded(Call& call) {
  const Shape pads = required(call, "pads", 1);
  const Shape shape = call.shape(0);
  const Shape axes = axes_for(call, 3, call.has(3) ? pads.size() / 2 : shape.size());
  if (pads.size() != 2 * axes.size()) fail("the pads ", pads, " must be two for each axis");
  Widths widths(shape.size());
  std::vector<Index> kept(shape.size(), Slice{});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t before = pads[i], after = pads[i + axes.size()], size = shape[axes[i]];
    const std::int64_t cut_before = std::min<std::int64_t>(before, 0),
                       cut_after = std::min<std::int64_t>(after, 0);
    if (cut_before < -size || cut_after < -size - cut_before)
      fail("the pads ", pads, " take away more than the shape ", shape, " has");
    kept[axes[i]] = Slice{-cut_before, size + cut_after};
    widths[axes[i]] = {before - cut_before, after - cut_after};
  }
  const auto mode = call.choice<std::optional<PadMode>>("mode", {{"constant", std::nullopt},
                                                                 {"edge", PadMode::Edge},
                                                                 {"reflect", PadMode::Reflect},
                                                                 {"wrap", PadMode::Wrap}});
  const NDArray x = call[0](kept);
  if (mode) return pad(x, widths, *mode);
  if (call.has(2)) return pad(x, widths, reshape(call[2], {}));
  return pad(x, widths, full({}, call.has("value") ? call.real("value") : 0, x.dtype()));
}

NDArray triangle(Call& call) {
  const std::int64_t diagonal = call.has(1) ? call.integer(1) : 0;
  return call.flag("upper") ? triu(call[0], diagonal) : tril(call[0], diagonal);
}

std::int64_t block_size(const Call& call) {
  const std::int64_t block = call.integer("blocksize");
  if (call.shape(0).size() != 4) fail("the input ", call.shape(0), " must have four axes");
  if (block < 1 || block > INT16_MAX) fail("the block size ", block, " is out of range");
  return block;
}

NDArray depth_to_space(Call& call) {
  const std::int64_t block = block_size(call);
  const Shape s = call.shape(0);
  const std::int64_t channels = s[1] / (block * block);
  const NDArray blocks =
      call.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
          ? transpose(reshape(call[0], {s[0], block, block, channels, s[2], s[3]}),
                      {0, 3, 4, 1, 5, 2})
          : transpose(reshape(call[0], {s[0], channels, block, block, s[2], s[3]}),
                      {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {s[0], channels, blocks.shape(2) * block, blocks.shape(4) * block});
}

NDArray space_to_depth(Call& call) {
  const std::int64_t block = block_size(call);
  const Shape s = call.shape(0);
  const NDArray blocks = reshape(call[0], {s[0], s[1], s[2] / block, block, s[3] / block, block});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {s[0], s[1] * block * block, s[2] / block, s[3] / block});
}

}  // namespace

Arrays split_into(const NDArray& x, const Shape& sizes, std::int64_t axis) {
  Arrays pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.shape(axis) - start) break;
    pieces.push_back(x(along(axis, Slice{start, start + size})));
    start += size;
  }
  if (pieces.size() != sizes.size() || start != x.shape(axis))
    fail("the sizes ", sizes, " do not add up to axis ", axis, " of the shape ", x.shape());
  return pieces;
}

Family layout_operators() {
  return {
      {"Concat", [](Call& call) { return concatenate(call.all_inputs(), call.integer("axis")); },
       "axis"},
      {"DepthToSpace", depth_to_space, "blocksize mode"},
      {"Expand", expanded},
      {"Flatten", flattened, "axis"},
      {"Identity", [](Call& call) { return Values{call.value(0)}; }},
      {"Pad", padded, "mode pads value"},
      {"Reshape", reshaped, "allowzero"},
      {"Slice", sliced, "axes ends starts"},
      {"SpaceToDepth", space_to_depth, "blocksize"},
      {"Split", parts, "axis num_outputs split"},
      {"Squeeze", squeezed, "axes"},
      {"Tile", tiled},
      {"Transpose", transposed, "perm"},
      {"Trilu", triangle, "upper"},
      {"Unsqueeze", [](Call& call) { return expand_dims(call[0], required(call, "axes", 1)); },
       "axes"},
  };
}

}  // namespace lazuli::onnx
