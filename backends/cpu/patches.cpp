#include "backends/cpu/patches.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/copy_tile.hpp"

namespace lazuli::cpu {
namespace {

SpaceAxis axis_of(const ir::FusedProduct& product, std::size_t axis) {
  const ir::Convolution& geometry = product.convolution.value();
  return {product.a.layout.shape[axis + 1],
          product.shape[axis + 1],
          product.b[0].layout.shape[axis + 2],
          geometry.step[axis],
          geometry.dilation[axis],
          geometry.before[axis]};
}

// Whether both axes count. A convolution along one axis is often exported with a second of size 1.
bool is_planar(const ir::FusedProduct& product) {
  if (product.shape.size() != 4) return false;
  const SpaceAxis last = axis_of(product, 1);
  return last.input > 1 || last.result > 1 || last.window > 1 || last.before > 0;
}

}  // namespace

SpaceAxis SpaceAxis::first(const ir::FusedProduct& product) {
  return is_planar(product) ? axis_of(product, 0) : SpaceAxis();
}

SpaceAxis SpaceAxis::last(const ir::FusedProduct& product) {
  return axis_of(product, is_planar(product) ? 1 : 0);
}

Patches::Feeder::Feeder(const ir::FusedProduct& product, const CodeGenerator& generator,
                        int threads)
    : form(product),
      multiplier(generator, {BlockKind::Outer, product.dtype, form.rights[0].stored}),
      weights(form.rights[0], multiplier.strip(), generator, threads),
      epilogue(product.epilogue, product.shape, form.column_axes, generator) {}

Patches::Patches(const ir::FusedProduct& product, const CodeGenerator& generator, int threads,
                 ScratchLayout& scratch)
    : product_(product),
      height_(SpaceAxis::first(product).input),
      width_(SpaceAxis::last(product).input),
      bytes_(bytes_of(product.dtype)) {
  if (product.feeder)
    epilogue_scratch_ = scratch.reserve(
        feeder_.emplace(*product.feeder, generator, threads).epilogue.scratch_bytes());
}

void Patches::fill(Buffers buffers, const std::byte* pack, const Patch& patch,
                   std::byte* scratch) const {
  const auto& [image, lines, columns, channels, corner, line_pitch] = patch;
  const std::int64_t first = std::clamp<std::int64_t>(-columns.first, 0, columns.count);
  const std::int64_t count = std::clamp(width_ - columns.first, first, columns.count) - first;
  const ir::Factor& source = feeder_ ? product_.feeder->a : product_.a;
  const std::byte* input = buffers[source.buffer].data + source.layout.offset * bytes_;
  const std::int64_t depth = source.layout.shape.back();
  Strips weights;
  Lookahead ahead;
  if (feeder_) {
    weights = feeder_->weights.strips(pack, 0, channels.first, 0);
    const Strips next = weights.from(ir::ceil_div(channels.count, feeder_->multiplier.strip()), 0);
    ahead = {weights, next.data, weights.depth_stride,
             std::max<std::int64_t>(std::min(lines.count, height_) * count, 1)};
  }
  for (std::int64_t y = lines.first; y < lines.end(); ++y) {
    const Sums line = corner.from(0, (y - lines.first) * line_pitch), inside = line.from(first);
    if (y < 0 || y >= height_ || count == 0) {
      std::memset(line.data, 0, columns.count * line.row_stride);
      continue;
    }
    std::memset(line.data, 0, first * line.row_stride);
    std::memset(inside.from(count).data, 0, (columns.count - first - count) * line.row_stride);
    const Range pixels{(image * height_ + y) * width_ + columns.first + first, count};
    const LeftRows from{input + pixels.first * depth * bytes_, depth * bytes_, bytes_, depth};
    if (!feeder_) {
      copy_rows(inside.data, inside.row_stride, from.data + channels.first * bytes_,
                from.row_stride, count, channels.count * bytes_);
      continue;
    }
    feeder_->multiplier.multiply(from, count, weights, channels.count, inside, false, ahead);
    ahead.pass(from, count);
    feeder_->epilogue.run(buffers, pixels, channels, {inside}, scratch + epilogue_scratch_);
  }
}

std::string Patches::code(runtime::CodeForm form) const {
  return feeder_ ? feeder_->multiplier.code(form) + feeder_->epilogue.code(form) : "";
}

}  // namespace lazuli::cpu
