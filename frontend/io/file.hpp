// Reading a file in order, and replacing one in a single step. Errors name the file and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "frontend/lazy/operation.hpp"
#include "runtime/descriptor.hpp"

namespace lazuli::frontend {

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

// A known number of bytes that are read in order: a file, or a member of an archive.
class Reader {
 public:
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  // The bytes that have not been read yet.
  [[nodiscard]] std::uint64_t left() const { return left_; }
  // Each throws, before it allocates anything, if the file ends first. `what` is for that message.
  void require(std::uint64_t bytes, std::string_view what) const;
  std::string read_text(std::uint64_t bytes, std::string_view what);
  std::uint64_t read_little_endian(std::size_t bytes, std::string_view what);
  NDArray read_array(const Shape& shape, DType dtype, std::string_view what,
                     bool swap_bytes = false);

  void check_shape(const Shape& shape, std::string_view what) const;
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail(name_, ": ", cause...);
  }
  [[noreturn]] void refuse(std::error_code code) const { fail_at(Operation::site(), code, name_); }

 protected:
  explicit Reader(std::string name) : name_(std::move(name)) {}
  void set_left(std::uint64_t bytes) { left_ = bytes; }

 private:
  // Reads at least one byte, and returns how many.
  virtual std::size_t read_some(std::span<std::byte> destination) = 0;
  void read(std::span<std::byte> destination);

  std::string name_;
  std::uint64_t left_ = 0;
};

// It goes on reading the file that it opened, even if a save replaces that.
class FileReader final : public Reader {
 public:
  // Refuses a Git LFS pointer and a PyTorch pickle, which no reader takes, and says what to do.
  explicit FileReader(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const runtime::Descriptor& descriptor() const { return file_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  // The file's first bytes, which tell its format.
  [[nodiscard]] std::string_view start() const { return start_; }

  void skip(std::uint64_t bytes, std::string_view what);
  void seek(std::uint64_t position);

  // Throws, if the file starts as another well-known format does. For a reader that has found that
  // it is not in its own format: these signs are too short to go by alone.
  void refuse_other_formats() const;

 private:
  std::size_t read_some(std::span<std::byte> destination) override;

  std::filesystem::path path_;
  runtime::Descriptor file_;
  std::uint64_t size_ = 0;
  std::string start_;
};

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kPickleAdvice =
    "this is a PyTorch pickle, as torch.save writes, and only Python can read it. Take the "
    "model's .safetensors file if it has one, or convert this with "
    "safetensors.torch.save_file(torch.load(path), \"model.safetensors\"); for a model's graph, "
    "use torch.onnx.export";

// Both paths must have every link resolved.
bool lies_below(const std::filesystem::path& file, const std::filesystem::path& folder);

// Whether a file that starts with these bytes is a zip archive.
bool is_zip(std::string_view start);

void replace_file(const std::filesystem::path& path, std::string_view text);

std::string little_endian(std::uint64_t value, std::size_t bytes);

}  // namespace lazuli::frontend
