// Reading a file in order, and replacing one in a single step. Errors name the file and the cause.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "frontend/bridge.hpp"

namespace lazuli::frontend {

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

class FileReader {
 public:
  explicit FileReader(std::filesystem::path path);

  // The bytes that have not been read yet.
  [[nodiscard]] std::uint64_t left() const { return left_; }
  // Each throws, before it allocates anything, if the file ends first. `what` is for that message.
  std::string read_text(std::uint64_t bytes, std::string_view what);
  std::uint64_t read_little_endian(std::size_t bytes, std::string_view what);
  void skip(std::uint64_t bytes, std::string_view what);
  NDArray read_array(const Shape& shape, DType dtype, std::string_view what,
                     bool swap_bytes = false);

  void check_shape(const Shape& shape, std::string_view what) const;
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail(path_.string(), ": ", cause...);
  }

 private:
  void require(std::uint64_t bytes, std::string_view what) const;
  void read(void* destination, std::size_t bytes);

  std::filesystem::path path_;
  FileHandle file_;
  std::uint64_t left_ = 0;
};

using Pieces = std::span<const std::span<const std::byte>>;

// New contents for a file. They wait beside it, whole and on the disk, until `commit`.
class Draft {
 public:
  Draft(std::filesystem::path path, Pieces pieces);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { discard(); }

  void commit();

 private:
  void discard() noexcept;

  std::filesystem::path path_;
  std::filesystem::path draft_;  // Empty if nothing waits.
};

inline void replace_file(const std::filesystem::path& path, Pieces pieces) {
  Draft(path, pieces).commit();
}

inline void replace_file(const std::filesystem::path& path, std::string_view text) {
  replace_file(path, std::array{std::as_bytes(std::span(text))});
}

std::string little_endian(std::uint64_t value, std::size_t bytes);

}  // namespace lazuli::frontend
