// One part of a quantised right factor, in the strips that its block reads.
#pragma once

#include "backends/cpu/quantized_form.hpp"
#include "runtime/storage.hpp"

namespace lazuli::cpu {

class QuantizedStrips {
 public:
  enum class Part : std::uint8_t { Values, Parameters };

  QuantizedStrips(const QuantizedForm& form, const Field& field, Part part);

  [[nodiscard]] const Field& field() const { return field_; }
  [[nodiscard]] std::int64_t strip_bytes() const { return strip_bytes_; }
  [[nodiscard]] std::int64_t group_stride() const;
  // What packing adds to each value, to give it the sign that the block needs.
  [[nodiscard]] std::int32_t shift() const { return shift_; }

  // The strips of all the factor's matrices are counted through.
  void pack(const std::byte* data, Range strips, std::byte* to) const;
  // Whether its storage may keep all strips, and give up the original for them.
  [[nodiscard]] bool is_worth_keeping() const;
  // Null if the storage keeps none. The original is then there to be read.
  [[nodiscard]] std::shared_ptr<const runtime::Storage> kept(Buffers buffers, int threads) const;

 private:
  using Positions = std::vector<std::int64_t>;
  static constexpr std::int64_t kPadding = INT64_MIN;

  // Of each element of a column, in its packed order.
  [[nodiscard]] Positions depth_positions() const;
  [[nodiscard]] Positions line_positions(std::int64_t strip) const;
  void pack_bytes(const std::byte* data, const Positions& lines, const Positions& depth,
                  std::uint32_t* to) const;
  void pack_halves(const std::byte* data, const Positions& lines, const Positions& depth,
                   std::uint32_t* to) const;
  void append_column_sums(std::uint32_t* strip) const;
  void unpack(const std::byte* pack, std::byte* data) const;
  [[nodiscard]] ir::Layout view() const;

  Field field_;
  Part part_;
  QuantizedBlock block_;
  std::int64_t width_;
  std::int64_t columns_;
  std::int64_t strips_;
  std::int64_t run_;
  std::int64_t runs_;
  std::int64_t height_;  // The rows of a strip: its steps, or its groups.
  std::int32_t shift_ = 0;
  std::int64_t strip_bytes_;
  runtime::Key key_;
};

}  // namespace lazuli::cpu
