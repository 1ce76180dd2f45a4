// The sizes at which the passes and the backends change what they do. Each default is where the
// change starts to pay. No result depends on one, beyond what docs/numerics.md allows, so tests
// shrink them, and small graphs then reach the code that large ones need.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace lazuli::ir {

struct Thresholds {
  // `variance` needs an input this large, and this many elements between the first pass over a row
  // and the second. With fewer, the row stays in the cache.
  std::size_t variance_bytes = std::size_t{4} << 20;
  std::int64_t variance_reuse_distance = std::int64_t{1} << 17;

  // A reduction keeps no values between its passes over a row of this length.
  std::int64_t long_row = std::int64_t{1} << 16;

  // `concats` needs this many elements, as an update does to write only the border of its base.
  // Fewer stay in the cache, and more launches cost more.
  std::int64_t concat_elements = std::int64_t{1} << 14;
  // For that, the patch's rows must also be this long.
  std::size_t border_row_bytes = 384;
  // `concats` leaves rows of up to this length whole.
  std::int64_t short_row_bytes = 2048;

  // `collectives` packs arrays up to the first size, into messages up to about the second. A larger
  // array costs more to copy than its own message does.
  std::size_t packed_part_bytes = std::size_t{256} << 10;
  std::size_t message_bytes = std::size_t{16} << 20;

  // Up to this depth, a post-op on a batch of matmuls costs nearly as much as the matmuls do.
  std::int64_t shallow_depth = 128;

  // Attention is one kernel if its queries and values have at most this many features. With more,
  // the products outweigh the scores, and run faster whole.
  std::int64_t attention_features = 512;
  // From this many keys on, it pays to look for those that masks hide.
  std::int64_t skipped_keys = 128;
  // On OpenCL, scores of this size are not stored even if that would be faster.
  double streamed_score_bytes = 1 << 28;

  // A sum over this many elements may be cut in two, if the results are too few to share out.
  std::int64_t split_depth = 4096;
  // Winograd's method needs this many channels on each side, and this many of its tiles.
  std::int64_t winograd_channels = 32;
  std::int64_t winograd_tiles = 4;

  // The most ops and buffers of one fused loop. Compile time grows faster than a kernel's length,
  // and each buffer needs a register.
  int kernel_ops = 256;
  int kernel_loads = 24;

  // A band starts at a matmul whose result is this large. A smaller one stays in the cache anyway.
  std::size_t band_result_bytes = std::size_t{512} << 10;
  // A tile of that result, and a matrix that every tile reads, should share the second-level cache.
  std::int64_t band_tile_bytes = 256 << 10;
  std::int64_t band_shared_bytes = 512 << 10;
  // A smaller tile spends too much on its calls, and on packing the right operand.
  std::int64_t band_tile_rows = 48;
  std::int64_t band_tile_elements = 4096;

  // Loops form a band if that keeps a value of this size out of memory, and if the work that its
  // tiles repeat costs less than `cycles_to_store`.
  std::size_t band_value_bytes = std::size_t{1} << 20;
  double stored_cycles_per_byte = 0.04;

  // From this size on, generated code takes over the post-ops that are slow in a library.
  std::int64_t epilogue_elements = 1 << 15;

  // A plan starts its long loops stepwise if it has this many. One long loop compiles in tens of
  // milliseconds, and many would keep the first result waiting.
  std::int64_t stepwise_loops = 4;
  std::size_t stepwise_instrs = 128;
  // On more elements, the first run would already have paid for compiling.
  std::int64_t stepwise_elements = std::int64_t{1} << 18;
  // A stepwise loop is compiled once it, and all that have the same code, have run for about as
  // long as that will take.
  std::chrono::microseconds compile_time_per_instr{100};

  // A loop is one generated kernel if that takes at most this many instructions, and no more than
  // the launches would cost that each op of its body otherwise needs.
  std::int64_t register_instrs = 6000;
  std::int64_t register_instrs_per_op = 96;

  // This many tiny matrices are worth generating code for, outside a loop.
  std::int64_t unrolled_matrices = 256;

  // The gradient of a loop saves the state of every step if that takes no more than this.
  double saved_state_bytes = 1 << 30;

  // A stencil is swept once its fields fill the threads' own caches this many times, if its rows
  // are this long.
  double swept_caches = 1;
  std::int64_t swept_columns = 32;

  // All threads share a step of a loop if it has this many operations for each pair of them.
  double shared_step_operations = 16e6;

  // To write a value and read it again. Main memory is far slower than the last cache.
  [[nodiscard]] double cycles_to_store(double bytes) const {
    return stored_cycles_per_byte * bytes * (bytes > 8e6 ? 8 : 1);
  }
};

inline constexpr Thresholds kDefaultThresholds;

}  // namespace lazuli::ir
