#include "backends/cpu/packed_weights.hpp"

#include <algorithm>

#include "ir/key.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// Every axis of the side, as one view of its buffer.
ir::Layout view_of(const Side& side) {
  return {side.matrices.offset,
          ir::joined({side.matrices.shape, side.taps.shape, {side.lines, side.run}}),
          ir::joined(
              {side.matrices.strides, side.taps.strides, {side.line_stride, side.depth_stride}})};
}

Section section_of(const Side& side, std::int64_t width, std::int64_t strip) {
  const std::int64_t in_matrix = ir::ceil_div(side.lines, width);
  return {strip / in_matrix, part_of(side.lines, width, strip % in_matrix), {0, side.depth()}};
}

}  // namespace

bool covers(const ir::Layout& view, std::size_t elements) {
  ir::Dims order = ir::counting(0, std::ssize(view.shape));
  std::ranges::sort(order, std::greater(), [&](std::int64_t axis) { return view.strides[axis]; });
  return ir::Layout{0, ir::permuted(view.shape, order), ir::permuted(view.strides, order)}
             .is_row_major() &&
         ir::element_count(view.shape) == elements;
}

bool has_one_view(const ir::FusedProduct& step, std::size_t buffer) {
  int views = 0;
  ir::for_each_view(step,
                    [&](int read, const ir::Layout&) { views += std::cmp_equal(read, buffer); });
  return views == 1;
}

PackedWeights::PackedWeights(const Side& side, std::int64_t width, const CodeGenerator& generator,
                             int threads)
    : side_(side),
      copier_(side, side.stored, false, true, generator),
      width_(width),
      threads_(threads),
      strips_in_matrix_(ir::ceil_div(side.lines, width)),
      strips_(ir::element_count(side.matrices.shape) * strips_in_matrix_),
      layout_(strip_layout(side.lines, side.depth(), width, side.stored)),
      key_{-width, static_cast<std::int64_t>(side.stored), side.lines, side.line_stride, side.run} {
  // Plans of any batch size share the copy, so axes of size 1 are left out.
  const ir::Layout view = view_of(side);
  key_.push_back(view.offset);
  for (std::size_t i = 0; i < view.shape.size(); ++i) {
    if (view.shape[i] == 1) continue;
    key_.push_back(view.shape[i]);
    key_.push_back(view.strides[i]);
  }
}

void PackedWeights::pack(Buffers buffers, std::byte* to) const {
  const int team = runtime::threads_for(static_cast<double>(bytes()) / 8, threads_);
  runtime::parallel_for_each(strips_, team, [&](std::int64_t strip, int /*worker*/) {
    copier_.copy(buffers, section_of(side_, width_, strip),
                 {to + strip * layout_.strip_stride, layout_.depth_stride}, nullptr);
  });
}

std::shared_ptr<const runtime::Storage> PackedWeights::kept(Buffers buffers, bool at_once) const {
  runtime::Storage* storage = buffers[side_.buffer].storage;
  if (storage == nullptr) return nullptr;
  return storage->packed(key_, at_once, [&] {
    auto copy = std::make_shared<runtime::Storage>(bytes(), nullptr, nullptr);
    pack(buffers, copy->data());
    runtime::Storage::Pack made{copy};
    if (!covers(view_of(side_), storage->bytes() / itemsize(side_.stored))) return made;
    made.unpack = [side = side_, width = width_, strips = strips_, layout = layout_,
                   data = copy->data()](std::byte* contents) {
      for (std::int64_t strip = 0; strip < strips; ++strip) {
        SectionCopier::copy_back(side, section_of(side, width, strip),
                                 {data + strip * layout.strip_stride, layout.depth_stride},
                                 contents);
      }
    };
    return made;
  });
}

std::shared_ptr<const std::byte> PackedWeights::kept_or_in(std::byte* room, Buffers buffers) const {
  const runtime::Buffer& source = buffers[side_.buffer];
  if (const auto copy = kept(buffers, source.is_constant)) return {copy, copy->data()};
  if (source.storage != nullptr) source.storage->keep_contents();
  pack(buffers, room);
  return {std::shared_ptr<void>(), room};
}

bool PackedWeights::is_only_reader(const ir::FusedProduct& step, std::size_t buffer) const {
  return std::cmp_equal(buffer, side_.buffer) && has_one_view(step, buffer);
}

}  // namespace lazuli::cpu
