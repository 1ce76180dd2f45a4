#include "frontend/io/file.hpp"

#include <fcntl.h>

#include <algorithm>

#include "frontend/lazy/host_array.hpp"
#include "ir/dims.hpp"
#include "ir/numeric.hpp"
#include "runtime/draft.hpp"

namespace lazuli::frontend {

using runtime::last_error;

namespace {

constexpr std::uint64_t kStartBytes = 512;

bool is_lfs_pointer(std::string_view start) {
  return start.starts_with("version https://git-lfs.github.com/spec/");
}

bool is_pickle(std::string_view start) {
  return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

// Before version 1.6, torch.save began by pickling this number.
bool is_legacy_torch_file(std::string_view start) {
  constexpr std::string_view kNumber = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  return is_pickle(start) && start.substr(0, 32).find(kNumber) != std::string_view::npos;
}

// Since then it writes a zip archive. The first member is the pickle, except in TorchScript, and
// PyTorch pads the header of every member with an extra field that is called FB.
bool is_torch_archive(std::string_view start) {
  constexpr std::size_t kNameLengthAt = 26, kExtraLengthAt = 28, kNameAt = 30;
  if (!is_zip(start) || start.size() < kNameAt) return false;
  const auto length_at = [&](std::size_t place) {
    return static_cast<std::uint8_t>(start[place]) +
           256U * static_cast<std::uint8_t>(start[place + 1]);
  };
  const std::string_view name = start.substr(kNameAt, length_at(kNameLengthAt));
  const std::string_view extra = start.substr(kNameAt + name.size(), length_at(kExtraLengthAt));
  return name.ends_with("/data.pkl") || extra.starts_with("FB");
}

}  // namespace

bool lies_below(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

bool is_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");  // The second has no members.
}

void Reader::require(std::uint64_t bytes, std::string_view what) const {
  if (bytes > left_)
    refuse("the file is cut short: ", what, " takes ", bytes, " bytes, and ", left_, " are left");
}

void Reader::read(std::span<std::byte> destination) {
  while (!destination.empty()) {
    const std::size_t bytes = read_some(destination);
    left_ -= bytes;
    destination = destination.subspan(bytes);
  }
}

std::string Reader::read_text(std::uint64_t bytes, std::string_view what) {
  require(bytes, what);
  std::string text(bytes, '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

std::uint64_t Reader::read_little_endian(std::size_t bytes, std::string_view what) {
  require(bytes, what);
  std::uint64_t value = 0;
  read(std::as_writable_bytes(std::span(&value, 1)).first(bytes));
  return value;
}

void Reader::check_shape(const Shape& shape, std::string_view what) const {
  if (ir::is_valid_shape(shape)) return;
  refuse("the shape of ", what, " is negative or too large: an array may have ", ir::kMaxRank,
         " axes and 2^56 elements");
}

NDArray Reader::read_array(const Shape& shape, DType dtype, std::string_view what,
                           bool swap_bytes) {
  check_shape(shape, what);
  require(ir::byte_count(shape, dtype), what);
  return make_array(shape, dtype, [&](std::span<std::byte> buffer) {
    read(buffer);
    const std::size_t width = itemsize(ir::part_type(dtype));
    for (std::size_t i = 0; swap_bytes && i < buffer.size(); i += width) {
      std::ranges::reverse(buffer.subspan(i, width));
    }
  });
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
FileReader::FileReader(std::filesystem::path path)
    : Reader(path.string()),
      path_(std::move(path)),
      file_(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) refuse(last_error());
  if (S_ISDIR(status.st_mode)) refuse("this is a directory; name a file in it");
  if (!S_ISREG(status.st_mode)) refuse("this is a pipe or a device; only plain files can be read");
  size_ = status.st_size;
  seek(0);
  start_ = read_text(std::min(size_, kStartBytes), "");
  seek(0);
  if (is_lfs_pointer(start_)) {
    refuse(
        "this is a Git LFS pointer, a short text that stands for the real file. Install Git LFS "
        "and run `git lfs pull` in its repository, or download the file itself");
  }
  if (is_legacy_torch_file(start_) || is_torch_archive(start_)) refuse(kPickleAdvice);
}

std::size_t FileReader::read_some(std::span<std::byte> destination) {
  ssize_t bytes = 0;
  do {
    bytes = pread(file_.get(), destination.data(), destination.size(),
                  static_cast<off_t>(size_ - left()));
  } while (bytes < 0 && errno == EINTR);
  if (bytes < 0) refuse(last_error());
  if (bytes == 0) refuse("the file shrank while it was read");
  return bytes;
}

void FileReader::skip(std::uint64_t bytes, std::string_view what) {
  require(bytes, what);
  set_left(left() - bytes);
}

void FileReader::seek(std::uint64_t position) { set_left(size_ - std::min(position, size_)); }

void FileReader::refuse_other_formats() const {
  if (is_zip(start_)) refuse("this is a zip archive; if it is an .npz file, use load_npz");
  if (start_.starts_with(kNpyMagic)) refuse("this is an .npy file; use load_npy");
  if (is_pickle(start_)) {
    refuse(
        "this looks like a Python pickle, which only Python can read; save its arrays from "
        "there with numpy.savez or as safetensors");
  }
  if (start_.starts_with("<!DOCTYPE html") || start_.starts_with("<!doctype html"))
    refuse("this is a web page; download the file itself, not the page about it");
}

void replace_file(const std::filesystem::path& path, std::string_view text) {
  runtime::Draft draft(Operation::site(), path);
  draft.write(text);
  draft.commit();
}

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

}  // namespace lazuli::frontend
