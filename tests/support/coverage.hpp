// Counts what the compiler does with the graphs that a test runs. It takes the passes from the
// pipeline and the kinds of step from the backend, so a new one is counted without a change here.
#pragma once

#include <map>
#include <string>

#include "frontend/driver/observer.hpp"

namespace lazuli::testing {

// Watches the process while it lives. There may be one at a time.
class Coverage {
 public:
  explicit Coverage(Device device);
  Coverage(const Coverage&) = delete;
  Coverage& operator=(const Coverage&) = delete;
  ~Coverage();

  // The graphs that each pass changed, and the steps of each kind in the plans that ran.
  [[nodiscard]] const std::map<std::string, int>& counts() const { return counts_; }
  [[nodiscard]] std::string table() const;

 private:
  class Watcher;
  static inline Coverage* active = nullptr;

  std::map<std::string, int> counts_;
  frontend::ObserverMaker before_;
};

}  // namespace lazuli::testing
