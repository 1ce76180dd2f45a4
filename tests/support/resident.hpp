// The memory of this process, as the system counts it.
#pragma once

#include <fstream>
#include <string>

namespace lazuli::testing {

// A sanitizer keeps freed memory, and adds its own.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kCanMeasureMemory = false;
#else
inline constexpr bool kCanMeasureMemory = true;
#endif

inline double status_mebibytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(key)) continue;
  return std::stod(line.substr(key.size())) / 1024;
}

inline double resident_mebibytes() { return status_mebibytes("VmRSS:"); }
inline double most_resident_mebibytes() { return status_mebibytes("VmHWM:"); }

}  // namespace lazuli::testing
