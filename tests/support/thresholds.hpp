// Thresholds so small that small graphs reach the code that large ones need.
#pragma once

#include <array>

#include "frontend/driver/settings.hpp"

namespace lazuli::testing {

// Every size test passes. A loop runs stepwise once, and is compiled for its second run.
inline constexpr ir::Thresholds kEagerThresholds{.variance_bytes = 0,
                                                 .variance_reuse_distance = 0,
                                                 .long_row = 8,
                                                 .concat_elements = 0,
                                                 .border_row_bytes = 0,
                                                 .skipped_keys = 0,
                                                 .streamed_score_bytes = 0,
                                                 .split_depth = 8,
                                                 .winograd_channels = 0,
                                                 .band_result_bytes = 0,
                                                 .band_tile_bytes = 256,
                                                 .band_tile_rows = 1,
                                                 .band_tile_elements = 1,
                                                 .band_value_bytes = 0,
                                                 .stored_cycles_per_byte = 1000,
                                                 .epilogue_elements = 0,
                                                 .stepwise_loops = 1,
                                                 .stepwise_instrs = 5,
                                                 .compile_time_per_instr = {},
                                                 .register_instrs_per_op = 1000,
                                                 .unrolled_matrices = 0,
                                                 .swept_caches = 0,
                                                 .swept_columns = 0};

// The same tests pass, and every limit is soon reached.
inline constexpr ir::Thresholds kCrampedThresholds{.variance_bytes = 0,
                                                   .variance_reuse_distance = 0,
                                                   .concat_elements = 0,
                                                   .border_row_bytes = 0,
                                                   .short_row_bytes = 0,
                                                   .packed_part_bytes = 256,
                                                   .message_bytes = 256,
                                                   .shallow_depth = 4,
                                                   .attention_features = 4,
                                                   .kernel_ops = 8,
                                                   .kernel_loads = 4,
                                                   .band_result_bytes = 0,
                                                   .band_tile_bytes = 16,
                                                   .band_shared_bytes = 512,
                                                   .band_tile_rows = 2,
                                                   .band_tile_elements = 1,
                                                   .band_value_bytes = 0,
                                                   .stored_cycles_per_byte = 1000,
                                                   .epilogue_elements = 0,
                                                   .register_instrs = 0,
                                                   .swept_caches = 0,
                                                   .swept_columns = 0};

inline constexpr std::array kAllThresholds{&kEagerThresholds, &kCrampedThresholds,
                                           &ir::kDefaultThresholds};

// Plans are made with these thresholds while it lives. They must be static.
class ThresholdsGuard {
 public:
  explicit ThresholdsGuard(const ir::Thresholds* thresholds)
      : before_(frontend::Settings::of_process().thresholds.exchange(thresholds)) {}
  ThresholdsGuard(const ThresholdsGuard&) = delete;
  ThresholdsGuard& operator=(const ThresholdsGuard&) = delete;
  ~ThresholdsGuard() { frontend::Settings::of_process().thresholds = before_; }

 private:
  const ir::Thresholds* before_;
};

}  // namespace lazuli::testing
