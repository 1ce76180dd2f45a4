#include "backends/lapack/threads.hpp"

#include <cblas.h>
#include <omp.h>

#include <cfenv>
#include <cstddef>
#include <shared_mutex>

namespace lazuli::lapack {
namespace {

// The jobs wait for each other, so each needs a thread of its own.
void run_jobs(int /*waits*/, openblas_dojob_callback run, int count, std::size_t job_bytes,
              void* jobs, int buffers) {
#pragma omp parallel num_threads(count)
  {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(FE_DFL_ENV);
    const int number = omp_get_thread_num();
    run(number, static_cast<std::byte*>(jobs) + number * job_bytes, buffers);
    std::fesetenv(&own);
  }
}

std::shared_mutex& lock() {
  static std::shared_mutex mutex;
  [[maybe_unused]] static const bool is_set_up = [] {
    openblas_set_threads_callback_function(run_jobs);
    openblas_set_num_threads(1);
    return true;
  }();
  return mutex;
}

}  // namespace

Threads::Threads(int count) : count_(count) {
  if (count_ == 1) {
    lock().lock_shared();
  } else {
    lock().lock();
    openblas_set_num_threads(count_);
  }
}

Threads::~Threads() {
  if (count_ == 1) {
    lock().unlock_shared();
  } else {
    openblas_set_num_threads(1);
    lock().unlock();
  }
}

}  // namespace lazuli::lapack
