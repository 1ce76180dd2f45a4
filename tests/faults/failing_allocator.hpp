// Makes one of lazuli's own allocations fail. The linker sends its calls of `operator new`,
// `malloc` and `mmap` here; LLVM, oneDNN and the OpenCL drivers keep the real ones.
#pragma once

#include <cstdint>

namespace lazuli::testing {

class FailingAllocator {
 public:
  // While it lives, the allocation with this number fails, on whichever thread makes it.
  explicit FailingAllocator(std::int64_t number);
  FailingAllocator(const FailingAllocator&) = delete;
  FailingAllocator& operator=(const FailingAllocator&) = delete;
  ~FailingAllocator();

  // Of the last one that lived.
  static bool has_struck();
};

}  // namespace lazuli::testing
