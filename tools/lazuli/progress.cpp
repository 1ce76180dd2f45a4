#include "progress.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <iostream>
#include <lazuli/settings.hpp>
#include <mutex>

namespace cli {

constexpr const char* kClearLine = "\r\033[K";

void Progress::clear_line() {
  if (isatty(STDERR_FILENO) != 0) std::cerr << kClearLine << std::flush;
}

Progress::Progress(std::string activity) {
  if (isatty(STDERR_FILENO) == 0) return;
  ticker_ = std::jthread([label = std::move(activity)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any wake;
    int ticks = 0;
    while (!wake.wait_for(lock, stop, std::chrono::milliseconds(500),
                          [&] { return stop.stop_requested(); })) {
      const lazuli::Stats stats = lazuli::stats();
      std::cerr << kClearLine << label << ": " << ++ticks / 2 << " s, " << stats.kernels_compiled
                << " kernels compiled, " << stats.kernels_launched << " run" << std::flush;
    }
    if (ticks > 0) std::cerr << kClearLine << std::flush;
  });
}

}  // namespace cli
