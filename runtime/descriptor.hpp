// An open file of the operating system, which is closed with its owner.
#pragma once

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

namespace lazuli::runtime {

// What errno says.
inline std::error_code last_error() { return {errno, std::generic_category()}; }

class Descriptor {
 public:
  // Takes the result of `open`, which may be -1.
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(is_locked_, other.is_locked_);
    return *this;
  }
  ~Descriptor() {
    const int error = errno;
    // Closing alone would leave the lock with any child that was forked meanwhile.
    if (is_locked_) flock(number_, LOCK_UN);
    if (number_ >= 0) close(number_);
    errno = error;
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  // Leaves the closing to the caller.
  int release() { return std::exchange(number_, -1); }

  // Takes an advisory lock, which also ends with the process. `how` is as for flock. False if it
  // is refused, or if the file system has no locks.
  bool lock(int how) {
    do {
      is_locked_ = flock(number_, how) == 0;
    } while (!is_locked_ && errno == EINTR);
    return is_locked_;
  }

  // Whether `path` still leads to this file. No other file can get its number while it is open.
  [[nodiscard]] bool is_at(const std::filesystem::path& path) const {
    struct stat mine{}, there{};
    return fstat(number_, &mine) == 0 && stat(path.c_str(), &there) == 0 &&
           mine.st_dev == there.st_dev && mine.st_ino == there.st_ino;
  }

 private:
  int number_ = -1;
  bool is_locked_ = false;
};

}  // namespace lazuli::runtime
