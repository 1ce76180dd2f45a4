#include "runtime/pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "ir/dims.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

// Below this, malloc reuses memory well enough.
constexpr std::size_t kSmallestPooled = std::size_t{96} << 10;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
// The pool may always keep this much. Beyond it, no more than was ever in use at once.
constexpr std::size_t kAlwaysKept = std::size_t{64} << 20;
constexpr std::size_t kMaxFreeBlocks = 256;
// Huge pages all start in the same cache set, so blocks on them start at staggered offsets.
constexpr std::size_t kStaggerStep = 5120;
constexpr std::size_t kStaggers = 8;

std::byte* align_up(void* pointer, std::size_t alignment) {
  return static_cast<std::byte*>(pointer) +
         (-reinterpret_cast<std::uintptr_t>(pointer) % alignment);
}

// Eight sizes to each doubling, so that a block serves requests of nearly its size.
std::size_t mapped_size(std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t size = ir::round_up(bytes, std::bit_floor(bytes) / 8);
  return ir::round_up(size + (bytes >= kHugePage ? kStaggerStep * kStaggers : 0), page);
}

void* map(std::size_t bytes) {
  const std::size_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* region =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) return nullptr;
  if (slack == 0) return region;
  std::byte* start = align_up(region, kHugePage);
  const auto before = static_cast<std::size_t>(start - static_cast<std::byte*>(region));
  if (before > 0) munmap(region, before);
  munmap(start + bytes, slack - before);
  madvise(start, bytes, MADV_HUGEPAGE);  // Only advice: it may be refused.
  return start;
}

class Pool {
 public:
  Pool() { free_.reserve(kMaxFreeBlocks + 1); }

  void* take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    void* base = nullptr;
    // The block that was freed last is the likeliest to be in the cache.
    const auto found = std::ranges::find(free_.rbegin(), free_.rend(), bytes, &Mapping::bytes);
    if (found != free_.rend()) {
      base = found->base;
      free_.erase(std::next(found).base());
      free_bytes_ -= bytes;
    } else if (base = map(bytes); base == nullptr) {
      shrink_to(0);
      base = map(bytes);
    }
    if (base != nullptr) used_bytes_ += bytes;
    most_used_ = std::max(most_used_, used_bytes_);
    return base;
  }

  void give_back(void* base, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    free_.push_back({base, bytes});
    free_bytes_ += bytes;
    used_bytes_ -= bytes;
    shrink_to(std::max(kAlwaysKept, most_used_));
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    most_used_ = used_bytes_;
  }

  std::size_t free_bytes() {
    const std::scoped_lock lock(mutex_);
    return free_bytes_;
  }

 private:
  struct Mapping {
    void* base;
    std::size_t bytes;
  };

  void shrink_to(std::size_t bytes) {
    while (free_bytes_ > bytes || free_.size() > kMaxFreeBlocks) {
      munmap(free_.front().base, free_.front().bytes);
      free_bytes_ -= free_.front().bytes;
      free_.erase(free_.begin());
    }
  }

  std::mutex mutex_;
  std::vector<Mapping> free_;  // Oldest first.
  std::size_t free_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t most_used_ = 0;
};

Pool& pool() {
  static Immortal<Pool> instance;
  return instance.value;
}

}  // namespace

Block::Block(std::size_t bytes) {
  if (bytes < kSmallestPooled) {
    base_ = std::malloc(bytes + kBufferAlignment);  // Much faster than aligned_alloc.
  } else {
    mapped_bytes_ = mapped_size(bytes);
    base_ = pool().take(mapped_bytes_);
  }
  if (base_ == nullptr) {
    throw OutOfMemory(cat("out of memory: the system refused ", format_bytes(bytes)), bytes);
  }
  data_ = align_up(base_, kBufferAlignment);
  if (bytes >= kHugePage) {
    static std::atomic<std::size_t> next_stagger;
    data_ += next_stagger++ % kStaggers * kStaggerStep;
  }
}

Block::Block(Block&& other) noexcept
    : base_(std::exchange(other.base_, nullptr)),
      mapped_bytes_(std::exchange(other.mapped_bytes_, 0)),
      data_(std::exchange(other.data_, nullptr)) {}

Block& Block::operator=(Block other) noexcept {
  std::swap(base_, other.base_);
  std::swap(mapped_bytes_, other.mapped_bytes_);
  std::swap(data_, other.data_);
  return *this;
}

Block::~Block() {
  if (mapped_bytes_ == 0) {
    std::free(base_);
  } else {
    pool().give_back(base_, mapped_bytes_);
  }
}

std::size_t pooled_bytes() { return pool().free_bytes(); }
void release_pooled_memory() { pool().release(); }

}  // namespace lazuli::runtime
