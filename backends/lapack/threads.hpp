// Runs OpenBLAS's parallel work on the OpenMP team that lazuli's kernels use. Its own threads,
// which would fight those for the cores, stay asleep.
#pragma once

namespace lazuli::lapack {

// While it lives, routines use this many threads. The library has one such count for all callers,
// so a caller that asks for several waits until it is alone.
class Threads {
 public:
  explicit Threads(int count);
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

 private:
  int count_;
};

}  // namespace lazuli::lapack
