#include "backends/cpu/windows.hpp"

#include <cstring>

namespace lazuli::cpu {

// The taps of the last axis follow each other in memory, unless they skip pixels or channels.
std::int64_t window_run(const ir::FusedProduct& convolution) {
  const Shape& weights = convolution.b[0].layout.shape;
  const bool is_dense = weights[0] == 1 && convolution.convolution->dilation.back() == 1;
  return weights.back() * (is_dense ? weights[weights.size() - 2] : 1);
}

Windows::Windows(const ProductForm& form, std::int64_t slab, ScratchLayout& scratch)
    : side_(form.left),
      geometry_(*form.product->convolution),
      rank_(geometry_.rank()),
      input_(ir::part(form.product->a.layout.shape, 1, rank_ + 1)),
      result_(ir::part(form.product->shape, 1, rank_ + 1)),
      window_(form.rights[0].taps.shape),
      strides_(ir::row_major_strides(form.product->a.layout.shape)),
      element_bytes_(bytes_of(side_.stored)),
      run_(window_run(*form.product)),
      pitch_(padded_row_bytes(slab, side_.stored)),
      copy_(scratch.reserve(kTallestBlock * pitch_)) {
  for (std::int64_t& stride : strides_) stride *= element_bytes_;
  const ir::Dims tap_strides = ir::row_major_strides(window_);
  for (std::int64_t tap = 0; tap < ir::element_count(window_); tap += run_ / side_.run) {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      run_shifts_.push_back(tap / tap_strides[axis] % window_[axis] * geometry_.dilation[axis]);
      // Such a tap only ever lies in the padding, or a window's first tap does.
      if (run_shifts_.back() < input_[axis]) offset += run_shifts_.back() * strides_[axis + 1];
    }
    run_offsets_.push_back(offset);
  }
}

Windows::Place Windows::place_of(std::int64_t pixel) const {
  Place place{0, result_};
  for (std::size_t axis = rank_; axis-- > 0; pixel /= result_[axis])
    place.point[axis] = pixel % result_[axis];
  place.image = pixel;
  return place;
}

void Windows::advance(Place& place) const {
  for (std::size_t axis = rank_; axis-- > 0;) {
    if (++place.point[axis] < result_[axis]) return;
    place.point[axis] = 0;
  }
  ++place.image;
}

std::int64_t Windows::count_inside(const Place& first) const {
  std::int64_t room = 0;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    const std::int64_t start = first.point[axis] * geometry_.step[axis] - geometry_.before[axis];
    room = input_[axis] - 1 - start - (window_[axis] - 1) * geometry_.dilation[axis];
    if (start < 0 || room < 0) return 0;
  }
  return std::min(room / geometry_.step.back() + 1, result_.back() - first.point.back());
}

std::int64_t Windows::corner_of(const Place& place) const {
  std::int64_t offset = place.image * strides_[0];
  for (std::size_t axis = 0; axis < rank_; ++axis)
    offset +=
        (place.point[axis] * geometry_.step[axis] - geometry_.before[axis]) * strides_[axis + 1];
  return offset;
}

void Windows::gather(const std::byte* input, const Place& place, Range depth, std::byte zero,
                     std::byte* to) const {
  const std::int64_t channels = side_.run, within = depth.first % run_;
  const std::int64_t length = std::min(depth.count, run_);
  const std::int64_t* shifts = &run_shifts_[depth.first / run_ * rank_];
  for (std::int64_t done = 0; done < depth.count; done += length, shifts += rank_) {
    // The elements of the run that lie in the input, and where its first would be.
    std::int64_t begin = within, end = within + length, offset = place.image * strides_[0];
    for (std::size_t axis = 0; axis < rank_ && begin < end; ++axis) {
      const std::int64_t at =
          place.point[axis] * geometry_.step[axis] - geometry_.before[axis] + shifts[axis];
      if (axis + 1 == rank_) {
        begin = std::max(begin, std::clamp(-at, std::int64_t{0}, window_[axis]) * channels);
        end =
            std::min(end, std::clamp(input_[axis] - at, std::int64_t{0}, window_[axis]) * channels);
      } else if (at < 0 || at >= input_[axis]) {
        end = begin;
      }
      if (begin < end) offset += at * strides_[axis + 1];
    }
    std::byte* run = to + done * element_bytes_;
    if (end - begin < length) std::memset(run, static_cast<int>(zero), length * element_bytes_);
    if (begin >= end) continue;
    std::memcpy(run + (begin - within) * element_bytes_, input + (offset + begin * element_bytes_),
                (end - begin) * element_bytes_);
  }
}

std::pair<LeftRows, std::int64_t> Windows::get(Buffers buffers, std::int64_t group, Range pixels,
                                               Range depth, std::byte* scratch,
                                               std::byte zero) const {
  const std::byte* input =
      buffers[side_.buffer].data + (side_.matrices.offset + group * side_.run) * element_bytes_;
  Place place = place_of(pixels.first);
  const std::int64_t inside = count_inside(place);
  if (const std::int64_t count =
          inside >= pixels.count ? pixels.count : inside - inside % kTallestBlock;
      count > 0) {
    const std::int64_t length = std::min(depth.count, run_);
    return {{input + corner_of(place) + depth.first % run_ * element_bytes_,
             geometry_.step.back() * strides_[rank_], element_bytes_, length, depth.count / length,
             &run_offsets_[depth.first / run_]},
            count};
  }
  const std::int64_t count = next_height(pixels.count);
  for (std::int64_t row = 0; row < count; ++row, advance(place))
    gather(input, place, depth, zero, scratch + copy_ + row * pitch_);
  return {{scratch + copy_, pitch_, element_bytes_, depth.count}, count};
}

}  // namespace lazuli::cpu
