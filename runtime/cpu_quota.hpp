// The limit that a container puts on the processor's time.
#pragma once

#include <filesystem>
#include <optional>

namespace lazuli::runtime {

// In whole processors, rounded up: the tightest of this process's control groups. `root` has `proc`
// and `sys` below it.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace lazuli::runtime
