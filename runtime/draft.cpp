// A draft gets a name just before its rename, or from the start where there is no O_TMPFILE. Its
// writer locks it, so a named draft that is not locked belongs to a process that has died.
#include "runtime/draft.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <ctime>
#include <fstream>
#include <memory>
#include <random>
#include <tuple>

#include "ir/fault.hpp"

namespace lazuli::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftPrefix = ".lazuli-draft-";
constexpr int kMaxLinks = 40;  // As in Linux.
// Another machine's locks may not show on a shared disk, so its drafts must also be this old.
constexpr std::time_t kAbandonedSeconds = 24 * 60 * 60;
// The size of a folder's own list of names, which is that of about 2,000 files.
constexpr off_t kSmallFolderBytes = 64 << 10;

// The start of the name of each draft that is made under the running kernel.
std::string local_prefix() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot, '-');
  return cat(kDraftPrefix, boot, '-');
}

fs::path draft_name(const fs::path& folder) {
  std::random_device random;
  return folder / cat(local_prefix(), hexadecimal(random()), hexadecimal(random()));
}

// Listing a large folder at every save would make filling it quadratic, so that is left to chance.
bool is_worth_listing(const fs::path& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) return false;
  return std::random_device()() % (status.st_size / kSmallFolderBytes + 1) == 0;
}

// Gives `file` the access control list of `old`, in place of any that the folder handed down.
// Returns whether the two now agree.
bool copy_access_list(const fs::path& old, int file, bool has_same_group) {
  constexpr const char* kName = "system.posix_acl_access";
  const auto has_none = [] { return errno == ENODATA || errno == ENOTSUP; };
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(old.c_str(), kName, list.data(), list.size());
  if (size < 0) return has_none() && (fremovexattr(file, kName) == 0 || has_none());
  return has_same_group && fsetxattr(file, kName, list.data(), size, 0) == 0;
}

// Opens a private file to those who may use `old`. What cannot be copied errs towards privacy.
void copy_access(const fs::path& old, int file) {
  struct stat status{};
  if (stat(old.c_str(), &status) != 0) return;
  constexpr auto kUnchanged = static_cast<uid_t>(-1);
  const bool has_same_group = fchown(file, kUnchanged, status.st_gid) == 0;
  mode_t mode = status.st_mode & ACCESSPERMS;
  if (!copy_access_list(old, file, has_same_group)) {
    mode &= S_IRWXU;
  } else if (!has_same_group) {  // People move between the group and the others.
    const mode_t both = mode & (mode >> 3) & S_IRWXO;
    mode = (mode & S_IRWXU) | both << 3 | both;
  }
  fchmod(file, mode);
  std::ignore = fchown(file, status.st_uid, kUnchanged);  // Only root may give a file away.
}

}  // namespace

std::optional<fs::path> replaced_file(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) return std::nullopt;
  fs::path file = fs::absolute(path, error);
  for (int links = 0; links < kMaxLinks && !file.empty(); ++links) {
    const fs::path next = fs::read_symlink(file, error);
    if (error) return file;
    const fs::path folder = fs::canonical(file.parent_path(), error);
    if (error || folder.native().starts_with("/proc/")) break;  // It stands for an open file.
    file = folder / next;
  }
  return std::nullopt;
}

void remove_abandoned_drafts(const fs::path& folder) {
  const auto close_list = [](DIR* list) { closedir(list); };
  const std::unique_ptr<DIR, decltype(close_list)> list(opendir(folder.c_str()));
  if (!list) return;
  while (const dirent* entry = readdir(list.get())) {
    const std::string_view name = entry->d_name;
    if (!name.starts_with(kDraftPrefix)) continue;
    const fs::path path = folder / name;
    Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) continue;
    const bool is_unlocked = file.lock(LOCK_SH | LOCK_NB);
    if (!is_unlocked && errno == EWOULDBLOCK) continue;
    const bool is_old = std::time(nullptr) - status.st_mtime > kAbandonedSeconds;
    if (is_old || (is_unlocked && name.starts_with(local_prefix()))) unlink(path.c_str());
  }
}

Draft::Draft(const Site& site, fs::path path, DraftOptions options)
    : site_(site),
      path_(std::move(path)),
      target_(replaced_file(path_)),
      is_cached_(options.is_cached) {
  if (target_) {
    const fs::path folder = target_->parent_path();
    if (!is_cached_ && is_worth_listing(folder)) remove_abandoned_drafts(folder);
    // Only its owner can read the draft of a file that exists, until `copy_access`.
    struct stat old{};
    create(stat(target_->c_str(), &old) == 0 ? old.st_mode & (S_IRUSR | S_IWUSR) : options.mode);
  } else {
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!file_) refuse();
  }
}

Draft::~Draft() {
  if (!name_.empty() && !is_in_place_) unlink(name_.c_str());
}

void Draft::create(mode_t mode) {
  const fs::path folder = target_->parent_path();
  if (access("/proc/self/fd", X_OK) == 0) {  // An unnamed file gets its name through /proc.
    file_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  }
  if (file_) {
    file_.lock(LOCK_EX);
    return;
  }
  do {  // Until it is locked, another save may take it for abandoned.
    file_ = Descriptor();
    name_ = draft_name(folder);
    file_ = Descriptor(open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    if (!file_) refuse();
    file_.lock(LOCK_EX);
  } while (access(name_.c_str(), F_OK) != 0);
}

void Draft::write(std::span<const std::byte> bytes) {
  is_flushed_ = false;
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) refuse();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

std::int64_t Draft::seek(std::int64_t offset, int whence) {
  const off_t place = lseek(file_.get(), offset, whence);
  if (place < 0) refuse();
  return place;
}

void Draft::flush() {
  // A pipe or a terminal cannot be synchronised, and says so with EINVAL.
  if (!is_flushed_ && fsync(file_.get()) != 0 && errno != EINVAL) refuse();
  is_flushed_ = true;
}

void Draft::put_in_place() {
  if (target_) {
    copy_access(*target_, file_.get());
    if (name_.empty()) {
      const std::string self = cat("/proc/self/fd/", file_.get());
      const auto link_as = [&](const fs::path& name) {
        return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
      };
      // A link cannot replace a file, so only a new file does without a name of its own.
      is_in_place_ = link_as(*target_);
      if (is_in_place_) return;
      name_ = draft_name(target_->parent_path());
      if (!link_as(name_)) refuse();
    }
    if (rename(name_.c_str(), target_->c_str()) != 0) refuse();
  }
  is_in_place_ = true;
}

void Draft::commit() {
  if (!is_cached_) flush();
  put_in_place();
  if (is_cached_ || !target_) return;
  // The new name is on the disk once its folder is. Some folders may be written and not opened.
  const Descriptor folder(open(target_->parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder && fsync(folder.get()) != 0 && errno != EINVAL) refuse();
}

void Draft::refuse() const { fail_at(site_, last_error(), path_.native()); }

}  // namespace lazuli::runtime
