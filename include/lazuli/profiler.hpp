// A timeline of passes, compilation and kernels.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "lazuli/detail/opaque.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Records what lazuli does on every thread, from its construction on: up to 2^20 events.
class Profiler {
 public:
  /// Something that took time.
  struct Event {
    std::string category;  ///< "pass", "compile", "library" or "kernel".
    std::string name;      ///< Of the pass, the compiler, the library or the kernel.
    double start = 0;      ///< In seconds since the profiler was made.
    double seconds = 0;    ///< How long it took.
    int thread = 0;        ///< The system's number for the thread that started it.
  };

  /// Starts recording.
  Profiler();
  /// Stops.
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// The events so far. It waits for kernels on an OpenCL device, whose own clock times them.
  [[nodiscard]] std::vector<Event> events() const;
  /// Writes them as a Chrome trace, which Perfetto opens.
  void save(const std::filesystem::path& path) const;

 private:
  std::unique_ptr<runtime::Recording> recording_;
};

}  // namespace lazuli
#pragma GCC visibility pop
