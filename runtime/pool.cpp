#include "runtime/pool.hpp"

#include <algorithm>
#include <bit>

#include "ir/dims.hpp"

namespace lazuli::runtime {
namespace {

// A pool may always keep this much. Beyond it, no more than was ever in use at once.
constexpr std::size_t kAlwaysKept = std::size_t{32} << 20;
constexpr std::size_t kMaxFreePieces = 256;
constexpr std::size_t kSmallestStep = 256;

}  // namespace

Pool::Pool() { free_.reserve(kMaxFreePieces + 1); }

std::size_t Pool::size_class(std::size_t bytes) {
  return ir::round_up(std::max<std::size_t>(bytes, 1),
                      std::max(std::bit_floor(bytes) / 8, kSmallestStep));
}

void* Pool::take(std::size_t bytes, std::size_t most_kept) {
  const std::scoped_lock lock(mutex_);
  void* memory = nullptr;
  // The piece that was freed last is the likeliest to be in the cache.
  const auto found = std::ranges::find(free_.rbegin(), free_.rend(), bytes, &Piece::bytes);
  if (found != free_.rend()) {
    memory = found->memory;
    free_.erase(std::next(found).base());
    free_bytes_ -= bytes;
  } else {
    shrink_to(most_kept);
    memory = acquire(bytes);
  }
  if (memory == nullptr) {
    shrink_to(0);
    memory = acquire(bytes);
  }
  if (memory != nullptr) used_bytes_ += bytes;
  most_used_ = std::max(most_used_, used_bytes_);
  return memory;
}

void* Pool::take_any(std::size_t& bytes) {
  const std::scoped_lock lock(mutex_);
  const auto best = std::ranges::min_element(
      free_.rbegin(), free_.rend(), {},
      [&](const Piece& piece) { return piece.bytes >= bytes ? piece.bytes : SIZE_MAX; });
  if (best == free_.rend() || best->bytes < bytes) return nullptr;
  const Piece piece = *best;
  free_.erase(std::next(best).base());
  bytes = piece.bytes;
  free_bytes_ -= bytes;
  used_bytes_ += bytes;
  return piece.memory;
}

void Pool::give_back(void* memory, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  free_.push_back({memory, bytes});
  free_bytes_ += bytes;
  used_bytes_ -= bytes;
  shrink_to(std::max(kAlwaysKept, most_used_));
}

void Pool::release_all() {
  const std::scoped_lock lock(mutex_);
  shrink_to(0);
  most_used_ = used_bytes_;
}

std::size_t Pool::free_bytes() {
  const std::scoped_lock lock(mutex_);
  return free_bytes_;
}

void Pool::shrink_to(std::size_t bytes) {
  while (free_bytes_ > bytes || free_.size() > kMaxFreePieces) {
    release(free_.front().memory, free_.front().bytes);
    free_bytes_ -= free_.front().bytes;
    free_.erase(free_.begin());
  }
}

}  // namespace lazuli::runtime
