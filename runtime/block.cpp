#include "runtime/block.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "ir/dims.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

// Below this, malloc reuses memory well enough.
constexpr std::size_t kSmallestPooled = std::size_t{96} << 10;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
// Huge pages all start in the same cache set, so blocks on them start at staggered offsets.
constexpr std::size_t kStaggerStep = 5120;
constexpr std::size_t kStaggers = 8;

std::byte* align_up(void* pointer, std::size_t alignment) {
  return static_cast<std::byte*>(pointer) +
         (-reinterpret_cast<std::uintptr_t>(pointer) % alignment);
}

std::size_t page_size() {
  static const auto bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

std::size_t mapped_size(std::size_t bytes) {
  const std::size_t size = Pool::size_class(bytes);
  return ir::round_up(size + (bytes >= kHugePage ? kStaggerStep * kStaggers : 0), page_size());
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

class Pages final : public Pool {
  void* acquire(std::size_t bytes) override { return map(bytes); }
  void release(void* memory, std::size_t bytes) override { munmap(memory, bytes); }
};

}  // namespace

Pool& host_pool() {
  static Immortal<Pages> instance;
  return instance.value;
}

Block::Block(std::size_t bytes, Accelerator* place, std::size_t most_pooled, Lifetime lifetime)
    : place_(place) {
  if (place != nullptr) {
    pooled_bytes_ = place->piece_size(bytes);
    base_ = place->take(pooled_bytes_, most_pooled);
    if (base_ == nullptr) place->refuse(bytes);
    return;
  }
  if (bytes < kSmallestPooled) {
    base_ = std::malloc(bytes + ir::kCacheLineBytes);  // Much faster than aligned_alloc.
  } else {
    pooled_bytes_ = mapped_size(bytes);
    if (lifetime == Lifetime::OneRun) base_ = host_pool().take_any(pooled_bytes_);
    if (base_ == nullptr) base_ = host_pool().take(pooled_bytes_, most_pooled);
  }
  if (base_ == nullptr) {
    throw OutOfMemory(cat("out of memory: the system refused ", format_bytes(bytes)), bytes);
  }
  data_ = align_up(base_, ir::kCacheLineBytes);
  if (bytes >= kHugePage) {
    static std::atomic<std::size_t> next_stagger;
    data_ += next_stagger++ % kStaggers * kStaggerStep;
  }
}

Block::Block(Block&& other) noexcept
    : place_(std::exchange(other.place_, nullptr)),
      base_(std::exchange(other.base_, nullptr)),
      pooled_bytes_(std::exchange(other.pooled_bytes_, 0)),
      data_(std::exchange(other.data_, nullptr)) {}

Block& Block::operator=(Block other) noexcept {
  std::swap(place_, other.place_);
  std::swap(base_, other.base_);
  std::swap(pooled_bytes_, other.pooled_bytes_);
  std::swap(data_, other.data_);
  return *this;
}

Block::~Block() {
  if (pooled_bytes_ == 0) {
    std::free(base_);
  } else {
    (place_ != nullptr ? *place_ : host_pool()).give_back(base_, pooled_bytes_);
  }
}

void Block::discard(std::size_t bytes) const {
  if (pooled_bytes_ > 0) {
    madvise(base_, pooled_bytes_, MADV_DONTNEED);
  } else if (std::byte* first = align_up(data_, page_size()); first < data_ + bytes) {
    madvise(first, (data_ + bytes - first) / page_size() * page_size(), MADV_DONTNEED);
  }
}

void Block::write(std::size_t offset, std::size_t bytes, const Filler& fill) const {
  if (place_ == nullptr) {
    fill({data_ + offset, bytes});
    return;
  }
  const auto staged = std::make_shared<Block>(bytes);
  fill({staged->data_, bytes});
  place_->write(base_, offset, {staged->data_, bytes}, staged);
}

void Block::read(std::size_t offset, std::span<std::byte> bytes) const {
  if (place_ != nullptr) {
    place_->read(base_, offset, bytes);
  } else {
    std::copy_n(data_ + offset, bytes.size(), bytes.data());
  }
}

}  // namespace lazuli::runtime
