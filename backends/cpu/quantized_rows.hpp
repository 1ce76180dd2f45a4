// The left factor of a quantised product: where its rows lie, and the terms that go with them.
#pragma once

#include "backends/cpu/quantized_form.hpp"
#include "backends/cpu/windows.hpp"

namespace lazuli::cpu {

class QuantizedRows {
 public:
  // What one run reads.
  struct Inputs {
    Buffers buffers;
    std::int32_t zero = 0;
    bool needs_sums = false;  // A zero point of the weights may be other than 0.
  };

  QuantizedRows(const QuantizedForm& form, ScratchLayout& scratch);

  // Each run calls this first, for each worker's scratch.
  void forget(std::byte* scratch) const;

  // The first few of these rows, as the runs that the block takes, and how many those rows are.
  [[nodiscard]] std::pair<LeftRows, std::int64_t> get(const Inputs& inputs, std::int64_t matrix,
                                                      Range rows, std::byte* scratch) const;
  // Points the call at its rows and their terms. `a` starts at this row of the matrix.
  void give(QuantizedCall& call, const Inputs& inputs, const LeftRows& a, std::int64_t matrix,
            std::int64_t row, std::byte* scratch) const;

 private:
  void widen(const LeftRows& a, std::byte* to) const;
  void write_terms(const Inputs& inputs, const LeftRows& a, std::int64_t line,
                   RowTerm* terms) const;

  const QuantizedForm& form_;
  const Side& side_;
  std::int64_t groups_;
  bool has_row_scales_;
  bool widens_;
  std::optional<Windows> windows_;
  std::vector<std::int64_t> adjacent_runs_;  // Their offsets in a row that has no gaps.
  std::vector<std::int64_t> widened_runs_;
  std::vector<std::int64_t> scale_positions_;  // For each group.
  std::size_t held_;                           // These three are offsets into the scratch.
  std::size_t terms_;
  std::size_t widened_ = 0;
  std::int64_t widened_pitch_ = 0;
};

}  // namespace lazuli::cpu
