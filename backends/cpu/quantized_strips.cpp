#include "backends/cpu/quantized_strips.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/packed_weights.hpp"
#include "ir/key.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

constexpr std::uint32_t kSignBits = 0x80808080;

bool is_run(std::span<const std::int64_t> positions, std::int64_t stride = 1) {
  return std::ranges::adjacent_find(positions, [&](std::int64_t a, std::int64_t b) {
           return b != a + stride;
         }) == positions.end();
}

std::vector<std::int64_t> positions_of(const ir::Layout& layout) {
  std::vector<std::int64_t> all{layout.offset};
  all.reserve(ir::element_count(layout.shape));
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    const std::int64_t inner = std::ssize(all), stride = layout.strides[axis];
    const std::int64_t count = inner * layout.shape[axis];
    for (std::int64_t i = inner; i < count; ++i) all.push_back(all[i - inner] + stride);
  }
  return all;
}

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

// Gives each of four halves a byte.
std::uint32_t spread_halves(std::uint32_t halves) {
  halves = (halves | halves << 8) & 0x00FF00FF;
  return (halves | halves << 4) & kLowHalves;
}

}  // namespace

QuantizedStrips::QuantizedStrips(const QuantizedForm& form, const Field& field, Part part)
    : field_(field),
      part_(part),
      block_(form.block),
      width_(form.strip),
      columns_(form.shape().columns()),
      strips_(ir::element_count(field.lines.shape) / columns_ * ir::ceil_div(columns_, width_)),
      run_(form.run),
      runs_(form.shape().depth() / run_) {
  if (part == Part::Values) {
    height_ = runs_ * ir::ceil_div(run_, block_.step());
    strip_bytes_ = (height_ + (block_.has_groups ? 0 : 1)) * width_ * kLaneBytes;
    const bool is_signed = field.dtype == DType::Int8, needs_sign = block_.a_dtype == DType::UInt8;
    if (!field.has_halves && is_signed != needs_sign) shift_ = is_signed ? 128 : -128;
  } else {
    height_ = field.varies_by_depth() ? runs_ : 1;
    strip_bytes_ = height_ * width_ * bytes_of(field.dtype);
  }
  // Every other key starts with a number that is less.
  key_ = {INT64_MAX, width_, columns_, run_, strip_bytes_, shift_, field.has_halves};
  ir::append_key(key_, field.lines);
  ir::append_key(key_, field.depth);
}

std::int64_t QuantizedStrips::group_stride() const {
  return height_ > 1 ? width_ * bytes_of(field_.dtype) : 0;
}

QuantizedStrips::Positions QuantizedStrips::depth_positions() const {
  Positions positions;
  if (part_ == Part::Parameters) {
    for (std::int64_t i = 0; i < height_; ++i) positions.push_back(field_.depth.position(i * run_));
    return positions;
  }
  const std::int64_t step = block_.step(), whole = run_ / step * step;
  Positions plain = positions_of(field_.depth);
  if (whole == run_) return plain;
  for (std::int64_t k = 0; k < std::ssize(plain); ++k) {
    if (k % run_ == whole) positions.insert(positions.end(), whole + step - run_, kPadding);
    positions.push_back(plain[k]);
  }
  return positions;
}

QuantizedStrips::Positions QuantizedStrips::line_positions(std::int64_t strip) const {
  const std::int64_t in_matrix = ir::ceil_div(columns_, width_);
  const Range columns = part_of(columns_, width_, strip % in_matrix);
  Positions positions;
  for (std::int64_t column = columns.first; column < columns.end(); ++column)
    positions.push_back(field_.lines.position(strip / in_matrix * columns_ + column));
  return positions;
}

void QuantizedStrips::pack_bytes(const std::byte* data, const Positions& lines,
                                 const Positions& depth, std::uint32_t* to) const {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(data);
  const std::uint32_t signs = shift_ != 0 ? kSignBits : 0;
  const std::size_t count = lines.size();
  const bool has_adjacent_lines = is_run(lines);
  for (std::size_t first = 0; first < depth.size(); first += kLaneBytes, to += width_) {
    const std::span<const std::int64_t> step(&depth[first], kLaneBytes);
    if (step[0] != kPadding && is_run(step)) {
      for (std::size_t i = 0; i < count; ++i)
        to[i] = read<std::uint32_t>(data + (lines[i] + step[0])) ^ signs;
      continue;
    }
    for (std::size_t k = 0; k < step.size(); ++k) {
      if (step[k] == kPadding) continue;
      const std::uint32_t sign = signs & 255;
      const int bit = bit_of(k);
      if (has_adjacent_lines) {
        const std::uint8_t* row = &bytes[lines[0] + step[k]];
#pragma omp simd
        for (std::size_t i = 0; i < count; ++i) to[i] |= (row[i] ^ sign) << bit;
      } else {
        for (std::size_t i = 0; i < count; ++i) to[i] |= (bytes[lines[i] + step[k]] ^ sign) << bit;
      }
    }
  }
}

void QuantizedStrips::pack_halves(const std::byte* data, const Positions& lines,
                                  const Positions& depth, std::uint32_t* to) const {
  const std::size_t count = block_.step();
  for (std::size_t first = 0; first < depth.size(); first += count, to += width_) {
    const std::span<const std::int64_t> step(&depth[first], count);
    const bool is_whole = step[0] != kPadding;
    const bool fills_bytes = is_whole && is_run(step), has_bytes_each = is_whole && is_run(step, 2);
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const std::int64_t start = is_whole ? lines[i] + step[0] : 0;
      if (fills_bytes && start % 2 == 0) {
        const auto halves = read<std::uint32_t>(data + start / 2);
        to[i] = spread_halves(halves & 0xFFFF) | spread_halves(halves >> 16) << 4;
      } else if (has_bytes_each) {
        const std::uint64_t bytes = read<std::uint64_t>(data + (start >> 1)) >> (start & 1) * 4;
        to[i] = static_cast<std::uint32_t>((bytes & kLowHalves) | (bytes >> 32 & kLowHalves) << 4);
      } else {
        for (std::size_t k = 0; k < count; ++k) {
          if (step[k] == kPadding) continue;
          const std::int64_t half = lines[i] + step[k];
          to[i] |= (static_cast<std::uint32_t>(data[half >> 1]) >> (half & 1) * 4 & 15)
                   << bit_of(k);
        }
      }
    }
  }
}

void QuantizedStrips::append_column_sums(std::uint32_t* strip) const {
  const bool is_signed = block_.a_dtype == DType::UInt8 && !block_.has_halves;
  const std::uint32_t signs = is_signed ? kSignBits : 0, excess = is_signed ? 128 * kLaneBytes : 0;
  const std::uint32_t low = block_.has_halves ? kLowHalves : UINT32_MAX;
  const std::int64_t width = width_;
  std::uint32_t* sums = strip + height_ * width;
  for (; strip < sums; strip += width) {
#pragma omp simd
    for (std::int64_t i = 0; i < width; ++i) {
      const std::uint32_t lane = strip[i] ^ signs, bytes = (lane & low) + ((lane & ~low) >> 4);
      const std::uint32_t pairs = (bytes & 0x00FF00FF) + (bytes >> 8 & 0x00FF00FF);
      sums[i] += (pairs & 0xFFFF) + (pairs >> 16) - excess;
    }
  }
}

void QuantizedStrips::pack(const std::byte* data, Range strips, std::byte* to) const {
  std::memset(to, 0, strips.count * strip_bytes_);
  const Positions depth = depth_positions();
  const std::int64_t bytes = bytes_of(field_.dtype);
  for (std::int64_t strip = strips.first; strip < strips.end(); ++strip, to += strip_bytes_) {
    const Positions lines = line_positions(strip);
    if (part_ == Part::Values) {
      auto* lanes = reinterpret_cast<std::uint32_t*>(to);
      field_.has_halves ? pack_halves(data, lines, depth, lanes)
                        : pack_bytes(data, lines, depth, lanes);
      if (!block_.has_groups) append_column_sums(lanes);
      continue;
    }
    ir::dispatch(field_.dtype, [&]<class T>(T) {
      for (std::size_t group = 0; group < depth.size(); ++group) {
        for (std::size_t i = 0; i < lines.size(); ++i)
          std::memcpy(to + (group * width_ + i) * bytes, data + (lines[i] + depth[group]) * bytes,
                      sizeof(T));
      }
    });
  }
}

void QuantizedStrips::unpack(const std::byte* pack, std::byte* data) const {
  const Positions depth = depth_positions();
  const std::int64_t bytes = bytes_of(field_.dtype), step = block_.step();
  for (std::int64_t strip = 0; strip < strips_; ++strip, pack += strip_bytes_) {
    const Positions lines = line_positions(strip);
    for (std::int64_t k = 0; k < std::ssize(depth); ++k) {
      for (std::int64_t i = 0; i < std::ssize(lines) && depth[k] != kPadding; ++i) {
        const std::int64_t place = lines[i] + depth[k];
        if (part_ == Part::Parameters) {
          std::memcpy(data + place * bytes, pack + (k * width_ + i) * bytes, bytes);
          continue;
        }
        const auto own = static_cast<std::byte>(
            reinterpret_cast<const std::uint32_t*>(pack)[k / step * width_ + i] >>
            bit_of(k % step));
        if (field_.has_halves) {
          const int bit = (place & 1) != 0 ? 4 : 0;
          std::byte& both = data[place >> 1];
          both = (both & std::byte{0xF0} >> bit) | (own & std::byte{15}) << bit;
        } else {
          data[place] = shift_ != 0 ? own ^ std::byte{0x80} : own;
        }
      }
    }
  }
}

ir::Layout QuantizedStrips::view() const {
  ir::Layout all{field_.lines.offset, {}, {}};
  for (const ir::Layout& layout : {field_.lines, field_.depth}) {
    for (std::size_t i = 0; i < layout.shape.size(); ++i) {
      if (layout.strides[i] == 0) continue;
      all.shape.push_back(layout.shape[i]);
      all.strides.push_back(layout.strides[i]);
    }
  }
  return all;
}

// A single row of parameters is packed in no time.
bool QuantizedStrips::is_worth_keeping() const {
  return field_.buffer != ir::kNoBuffer && (part_ == Part::Values || height_ > 1);
}

std::shared_ptr<const runtime::Storage> QuantizedStrips::kept(Buffers buffers, int threads) const {
  if (!is_worth_keeping() || buffers[field_.buffer].storage == nullptr) return nullptr;
  const runtime::Buffer& source = buffers[field_.buffer];
  auto copy = source.storage->packed(key_, source.is_constant, [&] {
    const std::int64_t bytes = strips_ * strip_bytes_;
    auto all = std::make_shared<runtime::Storage>(bytes, nullptr, nullptr);
    runtime::parallel_for(strips_, runtime::threads_for(static_cast<double>(bytes), threads),
                          [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                            pack(source.data, {begin, end - begin},
                                 all->data() + begin * strip_bytes_);
                          });
    runtime::Storage::Pack made{all};
    const std::size_t elements =
        source.storage->bytes() / itemsize(field_.dtype) * (field_.has_halves ? 2 : 1);
    if (covers(view(), elements))
      made.unpack = [*this, from = all->data()](std::byte* to) { unpack(from, to); };
    return made;
  });
  if (!copy) source.storage->keep_contents();
  return copy;
}

}  // namespace lazuli::cpu
