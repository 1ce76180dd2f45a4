#include "backends/cpu/panels.hpp"

#include <cstring>

#include "backends/cpu/copy_tile.hpp"

namespace lazuli::cpu {
namespace {

// Calls visit(in the buffer, in the copy, rows, columns) for each run of the section.
template <class Visit>
void for_each_run(const Side& side, const Section& section, std::byte* buffer, Sums copy,
                  bool along_depth, Visit visit) {
  const std::int64_t bytes = bytes_of(side.stored);
  const std::int64_t start =
      side.matrices.position(section.matrix) + section.lines.first * side.line_stride;
  // Weights are usually stored with their taps innermost, and those then make the better rows.
  if (!along_depth && side.depth_stride > 1 && side.run < side.depth() &&
      section.depth.count == side.depth() && side.taps.is_row_major()) {
    for (std::int64_t k = 0; k < side.run; ++k) {
      visit({buffer + (start + k * side.depth_stride) * bytes, 1, side.line_stride},
            {copy.from(k).data, side.run * copy.row_stride / bytes}, side.depth() / side.run,
            section.lines.count);
    }
    return;
  }
  for (std::int64_t done = 0; done < section.depth.count;) {
    const std::int64_t k = section.depth.first + done, within = k % side.run;
    const std::int64_t count = std::min(section.depth.count - done, side.run - within);
    std::byte* first =
        buffer + (start + side.taps.position(k / side.run) + within * side.depth_stride) * bytes;
    const std::int64_t pitch = copy.row_stride / bytes;
    if (along_depth) {
      visit({first, side.line_stride, side.depth_stride}, {copy.data + done * bytes, pitch},
            section.lines.count, count);
    } else {
      visit({first, side.depth_stride, side.line_stride}, {copy.from(done).data, pitch}, count,
            section.lines.count);
    }
    done += count;
  }
}

// What identifies a section, even as another matrix with the same elements.
struct Held {
  std::int64_t position = -1;
  Range lines;
  Range depth;

  bool operator==(const Held&) const = default;
};

}  // namespace

SectionCopier::SectionCopier(const Side& side, DType dtype, bool along_depth, bool keeps_narrow,
                             const CodeGenerator& generator)
    : side_(side), dtype_(keeps_narrow ? side.stored : dtype), along_depth_(along_depth) {
  if (side.buffer != ir::kNoBuffer && side.stored == dtype_) return;
  program_.emplace(*side.factor->program, side.factor->layout.shape,
                   along_depth ? side.depth_axes : side.line_axes, generator);
}

void SectionCopier::copy(Buffers buffers, const Section& section, Sums to,
                         std::byte* scratch) const {
  if (program_) {
    Range rows = along_depth_ ? section.lines : section.depth;
    rows.first +=
        side_.matrix_numbers.position(section.matrix) * (along_depth_ ? side_.lines : side_.run);
    program_->run(buffers, rows, along_depth_ ? section.depth : section.lines, {to}, scratch);
    return;
  }
  for_each_run(side_, section, buffers[side_.buffer].data, to, along_depth_,
               [&](StridedTile source, StridedTile copy, std::int64_t rows, std::int64_t columns) {
                 copy_tile(copy, source, rows, columns, itemsize(dtype_));
               });
}

void SectionCopier::copy_strips(Buffers buffers, const Section& section, std::byte* to,
                                const Strips& layout, std::int64_t width,
                                std::byte* scratch) const {
  // Where the lines are contiguous, a few rows of every strip are read together, in long runs.
  constexpr std::int64_t kRowsTogether = 16;
  const std::int64_t step = side_.runs_along_depth() ? section.depth.count : kRowsTogether;
  for (std::int64_t k = 0; k < section.depth.count; k += step) {
    const Range depth{section.depth.first + k, std::min(step, section.depth.count - k)};
    for (std::int64_t strip = 0; strip * width < section.lines.count; ++strip) {
      Range lines = part_of(section.lines.count, width, strip);
      lines.first += section.lines.first;
      copy(buffers, {section.matrix, lines, depth},
           {to + strip * layout.strip_stride + k * layout.depth_stride, layout.depth_stride},
           scratch);
    }
  }
}

void SectionCopier::copy_back(const Side& side, const Section& section, Sums from,
                              std::byte* buffer) {
  for_each_run(side, section, buffer, from, false,
               [&](StridedTile target, StridedTile copy, std::int64_t rows, std::int64_t columns) {
                 copy_tile(target, copy, rows, columns, itemsize(side.stored));
               });
}

void Panel::forget(std::byte* scratch) const {
  if (copier_) new (scratch + held_) Held;
}

void Panel::reserve(ScratchLayout& scratch, std::size_t copy_bytes) {
  held_ = scratch.reserve(sizeof(Held));
  copy_ = scratch.reserve(copy_bytes);
  copier_scratch_ = scratch.reserve(copier_->scratch_bytes());
}

bool Panel::must_copy(const Section& section, std::byte* scratch) const {
  const ir::Layout& places = side_.buffer != ir::kNoBuffer ? side_.matrices : side_.matrix_numbers;
  const Held wanted{places.position(section.matrix), section.lines, section.depth};
  Held& held = *reinterpret_cast<Held*>(scratch + held_);
  if (held == wanted) return false;  // Without a write, so that threads can share a finished copy.
  held = wanted;
  return true;
}

const std::byte* Panel::in_place(Buffers buffers, const Section& section) const {
  return buffers[side_.buffer].data +
         (side_.matrices.position(section.matrix) + section.lines.first * side_.line_stride +
          section.depth.first * side_.depth_stride) *
             bytes_of(side_.stored);
}

LeftPanel::LeftPanel(const Side& side, DType dtype, BlockKind kind, bool copies, PanelSize size,
                     const CodeGenerator& generator, ScratchLayout& scratch)
    : Panel(side),
      element_bytes_(bytes_of(dtype)),
      along_depth_(copies_along_depth(side, dtype, kind)) {
  if (!copies) return;
  copier_.emplace(side, dtype, along_depth_, false, generator);
  pitch_ = padded_row_bytes(along_depth_ ? size.depth : size.lines, dtype);
  reserve(scratch, pitch_ * (along_depth_ ? size.lines : size.depth));
}

bool LeftPanel::is_readable(const Side& side, DType dtype, BlockKind kind) {
  return side.buffer != ir::kNoBuffer && side.stored == dtype &&
         (kind != BlockKind::Dot || side.is_contiguous(true));
}

// The blocks read fewer cache lines that way. Only a plain copy is quick to transpose.
bool LeftPanel::copies_along_depth(const Side& side, DType dtype, BlockKind kind) {
  return kind == BlockKind::Dot || side.runs_along_depth() || is_readable(side, dtype, kind);
}

LeftRows LeftPanel::get(Buffers buffers, const Section& section, std::byte* scratch) const {
  if (!copier_) {
    return {in_place(buffers, section), side_.line_stride * element_bytes_,
            side_.depth_stride * element_bytes_, section.depth.count};
  }
  if (must_copy(section, scratch))
    copier_->copy(buffers, section, {scratch + copy_, pitch_}, scratch + copier_scratch_);
  return {scratch + copy_, along_depth_ ? pitch_ : element_bytes_,
          along_depth_ ? element_bytes_ : pitch_, section.depth.count};
}

RightPanel::RightPanel(const Side& side, const BlockSet& blocks, bool copies, PanelSize size,
                       const CodeGenerator& generator, ScratchLayout& scratch)
    : Panel(side),
      kind_(blocks.kind),
      width_(strip_width(blocks.kind, blocks.dtype, generator.vector_bytes())) {
  const std::int64_t bytes = bytes_of(blocks.b_dtype);
  if (!copies) {
    layout_ = {nullptr, width_ * side.line_stride * bytes, side.line_stride * bytes,
               side.depth_stride * bytes};
    return;
  }
  copier_.emplace(side, blocks.dtype, kind_ == BlockKind::Dot, blocks.b_dtype != blocks.dtype,
                  generator);
  const std::int64_t pitch = padded_row_bytes(size.depth, blocks.b_dtype);
  layout_ = kind_ == BlockKind::Dot ? Strips{nullptr, width_ * pitch, pitch, bytes}
                                    : strip_layout(size.lines, size.depth, width_, blocks.b_dtype);
  reserve(scratch, ir::ceil_div(size.lines, width_) * layout_.strip_stride);
}

bool RightPanel::is_readable(const Side& side, const BlockSet& blocks) {
  return side.stored == blocks.b_dtype && side.depth() == side.run &&
         side.is_contiguous(blocks.kind == BlockKind::Dot);
}

Strips RightPanel::get(Buffers buffers, const Section& section, std::byte* scratch) const {
  Strips strips = layout_;
  strips.data = copier_ ? scratch + copy_ : in_place(buffers, section);
  if (!copier_ || !must_copy(section, scratch)) return strips;
  if (kind_ == BlockKind::Dot) {
    copier_->copy(buffers, section, {scratch + copy_, layout_.column_stride},
                  scratch + copier_scratch_);
  } else {
    copier_->copy_strips(buffers, section, scratch + copy_, layout_, width_,
                         scratch + copier_scratch_);
  }
  return strips;
}

Strips strip_layout(std::int64_t lines, std::int64_t depth, std::int64_t width, DType dtype) {
  const std::int64_t bytes = bytes_of(dtype);
  const std::int64_t row =
      std::min(width * bytes, ir::round_up<std::int64_t>(lines * bytes, ir::kCacheLineBytes));
  return {nullptr, depth * row, bytes, row};
}

}  // namespace lazuli::cpu
