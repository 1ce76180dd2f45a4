// Replaces a file in one step. The new contents go to a draft in the same folder, which has no name
// until the moment before it is renamed, so a process that is killed leaves nothing behind.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "ir/message.hpp"
#include "runtime/descriptor.hpp"

namespace lazuli::runtime {

// The file that a save to `path` replaces or creates, with links followed. Nothing for a device, a
// pipe or a name such as /dev/stdout, which are written in place.
std::optional<std::filesystem::path> replaced_file(const std::filesystem::path& path);

// Removes the drafts that killed processes left in a folder, and none that is being written.
void remove_abandoned_drafts(const std::filesystem::path& folder);

struct DraftOptions {
  mode_t mode = DEFFILEMODE;  // If there is no file to replace. The umask applies to it.
  bool is_cached = false;     // A cache neither waits for the disk nor tidies the folder each time.
};

class Draft {
 public:
  // Errors name `site`.
  Draft(const Site& site, std::filesystem::path path, DraftOptions options = {});
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  // Moves the place of the next write as lseek does, and returns it.
  std::int64_t seek(std::int64_t offset, int whence);
  // Waits until all that was written is on the disk.
  void flush();

  // Puts the file in place, so that it survives a loss of power. It keeps an exclusive flock for as
  // long as the draft lives.
  void commit();
  [[nodiscard]] bool is_in_place() const { return is_in_place_; }

 private:
  void create(mode_t mode);
  void put_in_place();
  [[noreturn]] void refuse() const;

  Site site_;
  std::filesystem::path path_;                   // As it was given, for errors.
  std::optional<std::filesystem::path> target_;  // See `replaced_file`.
  std::filesystem::path name_;                   // Empty while the draft has none.
  Descriptor file_;
  bool is_cached_;
  bool is_flushed_ = false;
  bool is_in_place_ = false;
};

}  // namespace lazuli::runtime
