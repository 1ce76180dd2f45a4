#include "tests/faults/failing_allocator.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <new>

namespace {

std::atomic<bool> is_armed = false;
std::atomic<std::int64_t> countdown = 0;

bool strikes() { return is_armed && countdown-- == 0; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names.
extern "C" {

void* __real__Znwm(std::size_t bytes);
void* __real_malloc(std::size_t bytes);
decltype(mmap) __real_mmap;

void* __wrap__Znwm(std::size_t bytes) {
  if (strikes()) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

void* __wrap_malloc(std::size_t bytes) { return strikes() ? nullptr : __real_malloc(bytes); }

// The pool tries once more, after it has freed what it holds.
void* __wrap_mmap(void* address, std::size_t bytes, int protection, int flags, int file,
                  off_t offset) {
  const std::int64_t left = is_armed ? countdown-- : 1;
  if (left == 0 || left == -1) return MAP_FAILED;
  return __real_mmap(address, bytes, protection, flags, file, offset);
}
}
// NOLINTEND(readability-identifier-naming)

namespace lazuli::testing {

FailingAllocator::FailingAllocator(std::int64_t number) {
  countdown = number;
  is_armed = true;
}

FailingAllocator::~FailingAllocator() { is_armed = false; }

bool FailingAllocator::has_struck() { return countdown < 0; }

}  // namespace lazuli::testing
