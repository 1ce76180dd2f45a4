#include "frontend/io/file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include "ir/dims.hpp"

namespace lazuli::frontend {

namespace fs = std::filesystem;

namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_all(const fs::path& path, const char* mode, Pieces pieces) {
  const FileHandle file(std::fopen(path.c_str(), mode));
  if (!file) return last_error();
  for (const std::span<const std::byte> piece : pieces) {
    if (piece.empty()) continue;
    if (std::fwrite(piece.data(), 1, piece.size(), file.get()) != piece.size()) return last_error();
  }
  if (std::fflush(file.get()) != 0) return last_error();
  // A pipe or a terminal cannot be synchronised, and says so with EINVAL.
  return fsync(fileno(file.get())) == 0 || errno == EINVAL ? std::error_code() : last_error();
}

}  // namespace

FileReader::FileReader(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  left_ = fs::file_size(path_, error);
  if (error) refuse(error.message());
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!file_) refuse(last_error().message());
}

void FileReader::require(std::uint64_t bytes, std::string_view what) const {
  if (bytes > left_)
    refuse("the file is cut short: ", what, " takes ", bytes, " bytes, and ", left_, " are left");
}

void FileReader::read(void* destination, std::size_t bytes) {
  if (std::fread(destination, 1, bytes, file_.get()) != bytes) {
    refuse(std::ferror(file_.get()) != 0 ? last_error().message()
                                         : "the file shrank while it was read");
  }
  left_ -= bytes;
}

std::string FileReader::read_text(std::uint64_t bytes, std::string_view what) {
  require(bytes, what);
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

std::uint64_t FileReader::read_little_endian(std::size_t bytes, std::string_view what) {
  require(bytes, what);
  std::uint64_t value = 0;
  read(&value, bytes);
  return value;
}

void FileReader::skip(std::uint64_t bytes, std::string_view what) {
  require(bytes, what);
  if (std::fseek(file_.get(), static_cast<long>(bytes), SEEK_CUR) != 0)
    refuse(last_error().message());
  left_ -= bytes;
}

void FileReader::check_shape(const Shape& shape, std::string_view what) const {
  if (ir::is_valid_shape(shape)) return;
  refuse("the shape of ", what, " is negative or too large: an array may have ", ir::kMaxRank,
         " axes and 2^56 elements");
}

NDArray FileReader::read_array(const Shape& shape, DType dtype, std::string_view what,
                               bool swap_bytes) {
  check_shape(shape, what);
  require(ir::byte_count(shape, dtype), what);
  return make_array(shape, dtype, [&](std::span<std::byte> buffer) {
    read(buffer.data(), buffer.size());
    for (std::size_t i = 0; swap_bytes && i < buffer.size(); i += itemsize(dtype)) {
      std::ranges::reverse(buffer.subspan(i, itemsize(dtype)));
    }
  });
}

Draft::Draft(fs::path path, Pieces pieces) : path_(std::move(path)) {
  std::error_code error;
  const fs::file_status old = fs::status(path_, error);
  if (fs::exists(old) && !fs::is_regular_file(old)) {  // A device or a pipe must stay what it is.
    error = write_all(path_, "wbe", pieces);
  } else if (const fs::path target = fs::weakly_canonical(path_, error); !error) {
    path_ = target;
    draft_ = target.parent_path() / cat(".lazuli-", std::random_device()(), ".tmp");
    error = write_all(draft_, "wbxe", pieces);
    if (!error && fs::exists(old)) fs::permissions(draft_, old.permissions(), error);
  }
  if (!error) return;
  discard();
  fail(path_.string(), ": ", error.message());
}

void Draft::commit() {
  std::error_code error;
  if (!draft_.empty()) fs::rename(draft_, path_, error);
  if (error) fail(path_.string(), ": ", error.message());
  draft_.clear();
}

void Draft::discard() noexcept {
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

}  // namespace lazuli::frontend
