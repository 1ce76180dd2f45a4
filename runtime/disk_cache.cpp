// An entry is one file: a line with the key's length and the value's checksum, the key, the value.
#include "runtime/disk_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>
#include <tuple>
#include <vector>

#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/draft.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".kernel";

std::size_t hash(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

std::string header(std::string_view key, std::string_view value) {
  return cat("lazuli ", key.size(), ' ', value.size(), ' ', hash(value));
}

fs::path user_folder() {
  for (const auto& [variable, below] :
       {std::pair("LAZULI_CACHE_DIR", "kernels"), std::pair("XDG_CACHE_HOME", "lazuli/kernels"),
        std::pair("HOME", ".cache/lazuli/kernels")}) {
    const char* value = std::getenv(variable);
    std::error_code error;
    if (value != nullptr && *value != '\0') return fs::absolute(fs::path(value) / below, error);
  }
  return {};
}

}  // namespace

// Measuring a full folder takes longer than compiling a kernel. Starting the count anywhere makes
// many short processes do it as often, together, as one long one would.
DiskCache::DiskCache(fs::path folder, std::uint64_t max_bytes)
    : folder_(std::move(folder)),
      max_bytes_(max_bytes),
      written_(std::random_device()() % (max_bytes / 8 + 1)) {}

DiskCache& DiskCache::of_user() {
  static Immortal<DiskCache> cache(user_folder());
  return cache.value;
}

fs::path DiskCache::path_of(std::string_view key) const {
  return folder_ / cat(LAZULI_VERSION "-", hash(key), kEnding);
}

// What is found there will be run, so nobody else may be able to put it there.
bool DiskCache::is_private() const {
  struct stat status{};
  return stat(folder_.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool DiskCache::is_writable() const {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  return is_private() && access(folder_.c_str(), W_OK) == 0;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  const fs::path path = path_of(key);
  std::error_code error;
  if (!is_private() || fs::file_size(path, error) > max_bytes_) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  std::string first_line;
  std::getline(file, first_line);
  std::ostringstream rest;
  rest << file.rdbuf();
  if (!rest.view().starts_with(key)) return std::nullopt;
  const std::string_view value = rest.view().substr(key.size());
  if (first_line != header(key, value)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);  // For `evict`.
  return std::string(value);
}

void DiskCache::insert(std::string_view key, std::string_view value) {
  if (!is_writable()) return;
  try {
    Draft draft({"the disk cache"}, path_of(key), {.is_cached = true});
    draft.write(cat(header(key, value), '\n', key, value));
    draft.commit();
  } catch (const Error&) {
    written_ = max_bytes_;  // The disk may be full. That is no error, but it is time to evict.
  }
  written_ += key.size() + value.size();
  if (written_ < max_bytes_ / 8) return;
  written_ = 0;
  evict();
}

// Removes what was used longest ago, and leaves room for what is written before the next call.
void DiskCache::evict() const {
  remove_abandoned_drafts(folder_);
  std::vector<std::tuple<fs::file_time_type, std::uint64_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error); file != end(file); file.increment(error)) {
    const std::uint64_t bytes = file->file_size(error);
    if (error || file->path().extension() != kEnding) continue;
    entries.emplace_back(file->last_write_time(error), bytes, file->path());
  }
  std::ranges::sort(entries, std::greater());
  std::uint64_t total = 0;
  for (const auto& [time, bytes, path] : entries) {
    total += bytes;
    if (total > max_bytes_ / 8 * 7) fs::remove(path, error);
  }
}

}  // namespace lazuli::runtime
