// Compiled code, kept between processes in the user's cache folder. It is only ever a shortcut: an
// entry that is damaged or foreign is a miss, and a folder that cannot be written is no error.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace lazuli::runtime {

// Any number of threads and processes may share a folder.
class DiskCache {
 public:
  static constexpr std::uint64_t kMaxBytes = std::uint64_t{512} << 20;

  // With an empty path it keeps nothing.
  explicit DiskCache(std::filesystem::path folder, std::uint64_t max_bytes = kMaxBytes);

  // The one in LAZULI_CACHE_DIR, or else in the user's cache folder.
  static DiskCache& of_user();

  // The key must hold all that the value depends on. It is stored, and compared, whole.
  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  void insert(std::string_view key, std::string_view value);

  // Makes the folder if need be. Whether `insert` can be expected to keep anything.
  [[nodiscard]] bool is_writable() const;

 private:
  [[nodiscard]] std::filesystem::path path_of(std::string_view key) const;
  [[nodiscard]] bool is_private() const;
  void evict() const;

  std::filesystem::path folder_;
  std::uint64_t max_bytes_;
  std::atomic<std::uint64_t> written_;  // Since the folder was last measured.
};

}  // namespace lazuli::runtime
