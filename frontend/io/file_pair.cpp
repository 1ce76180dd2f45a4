#include "frontend/io/file_pair.hpp"

#include <fcntl.h>

#include <algorithm>
#include <optional>

#include "lazuli/error.hpp"

namespace lazuli::frontend {
namespace {

namespace fs = std::filesystem;
using runtime::Descriptor;
using runtime::Draft;

constexpr std::uint64_t kMaxTextBytes = std::uint64_t{256} << 20;
constexpr std::uint64_t kMaxUnfinishedBytes = 4 * kMaxTextBytes;
constexpr std::string_view kIdKey = "lazuli.save";
constexpr std::string_view kUnfinished =
    "# Unfinished save. The #| lines are the graph if the tensors' lazuli.save is ";
constexpr std::string_view kQuote = "#|";

// The ending is added to the whole name, so that saving model.lz cannot overwrite the
// model.safetensors beside it. A link with no tensors of its own shares those of its target.
fs::path tensors_path_of(const fs::path& path) {
  const auto beside = [](fs::path text) { return text += ".safetensors"; };
  std::error_code ignored;
  if (!fs::is_symlink(path, ignored) || fs::exists(fs::symlink_status(beside(path), ignored)))
    return beside(path);
  return beside(runtime::replaced_file(path).value_or(path));
}

// A hash, so that one graph is always saved as the same bytes. Readers only compare it.
std::string id_of(const std::string& text, const std::vector<SavedTensor>& tensors) {
  const std::hash<std::string_view> hash;
  std::string hashes = cat(hash(text));
  for (const SavedTensor& tensor : tensors) {
    const std::span<const std::byte> bytes = tensor.storage->contents();
    hashes += cat(' ', hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
  return hexadecimal(hash(hashes));
}

// Empty for tensors that no graph saved.
std::string id_of(SafetensorsFile& tensors) { return tensors.metadata()[std::string(kIdKey)]; }

// With its ending.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

std::string as_unfinished(std::string_view text, const std::string& id) {
  std::string comments = cat(kUnfinished, id, '\n');
  while (!text.empty()) comments += cat(kQuote, take_line(text));
  return comments;
}

// The text that goes with the tensors of this ID. Each save that was cut off has left one.
std::string text_for(std::string_view file, const std::string& id) {
  while (file.starts_with(kUnfinished)) {
    const std::string_view rest = take_line(file).substr(kUnfinished.size());
    std::string text;
    while (file.starts_with(kQuote)) text += take_line(file).substr(kQuote.size());
    if (rest.substr(0, rest.find_first_of("\r\n")) == id) return text;
  }
  return std::string(file);
}

std::uint64_t size_limit(std::string_view start) {
  return start.starts_with(kUnfinished) ? kMaxUnfinishedBytes : kMaxTextBytes;
}

// Makes other saves of this text wait. The lock is on the text, or on its folder while there is no
// text. Each draft is locked too, so the lock passes on to the files that replace this one.
Descriptor lock_for_saving(const fs::path& text) {
  for (;;) {
    Descriptor file(open(text.c_str(), O_RDWR | O_CLOEXEC));  // NFS locks only such a file.
    if (!file && errno != ENOENT) file = Descriptor(open(text.c_str(), O_RDONLY | O_CLOEXEC));
    if (file) {
      file.lock(LOCK_EX);
      if (file.is_at(text)) return file;
      continue;
    }
    if (errno != ENOENT) return file;
    Descriptor folder(open(text.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    folder.lock(LOCK_EX);
    if (access(text.c_str(), F_OK) != 0) return folder;
  }
}

// Nothing if the file is missing, or is plainly no graph.
std::optional<std::string> old_text(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  std::optional<FileReader> file;
  try {
    file.emplace(path);
  } catch (const Error&) {
    if (!Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC))) throw;
    return std::nullopt;  // Such as a Git LFS pointer.
  }
  if (file->left() > size_limit(file->start())) return std::nullopt;
  return file->read_text(file->left(), "the text");
}

// An older graph's weights must not travel on with a text that has no use for them.
void remove_tensors_of_old_graph(const fs::path& path) {
  if (access(path.c_str(), F_OK) != 0) return;
  try {
    SafetensorsFile tensors(std::make_unique<FileReader>(path));
    if (!id_of(tensors).empty()) unlink(path.c_str());
  } catch (const Error&) {
    return;  // No graph wrote this file.
  }
}

// New tensors are no more readable than the text that is already there.
mode_t mode_beside(const fs::path& text) {
  struct stat status{};
  if (stat(text.c_str(), &status) != 0) return DEFFILEMODE;
  return (status.st_mode | S_IRUSR | S_IWUSR) & DEFFILEMODE;
}

// Steps 1 and 2. `both` must outlive step 3, since it holds the lock.
void replace_tensors(const fs::path& path, const std::string& text, const std::string& id,
                     Draft& tensors, std::optional<Draft>& both) {
  const std::optional<std::string> old = old_text(path);
  if (!old || *old == text) return tensors.commit();
  const std::string comments = as_unfinished(text, id);
  if (comments.size() + old->size() > kMaxUnfinishedBytes)
    fail(path.string(), ": it holds too many unfinished saves; save under another name");
  both.emplace(Operation::site(), path);
  both->write(comments);
  both->write(*old);
  try {
    both->commit();
    tensors.commit();
  } catch (const Error&) {
    if (!both->is_in_place() || tensors.is_in_place()) throw;
    const std::exception_ptr cause = std::current_exception();
    try {
      replace_file(path, *old);
    } catch (const Error&) {
      std::rethrow_exception(cause);  // The comments stay, and the files still mean the old graph.
    }
    throw;
  }
}

}  // namespace

void save_pair(const fs::path& path, const std::string& text, const Tensors& tensors) {
  if (text.size() > kMaxTextBytes)
    fail(path.string(), ": IR text may take at most ", format_bytes(kMaxTextBytes));
  const std::optional<fs::path> text_file = runtime::replaced_file(path);
  const fs::path tensors_path = tensors_path_of(path);
  const std::vector<SavedTensor> saved = for_saving(tensors);
  const std::string id = id_of(text, saved);

  // Both files are on the disk before either is in place, so a full disk changes nothing.
  Draft new_text(Operation::site(), path);
  new_text.write(text);
  new_text.flush();
  std::optional<Draft> new_tensors, both_texts;
  if (!saved.empty()) {
    new_tensors.emplace(Operation::site(), tensors_path, runtime::DraftOptions{mode_beside(path)});
    write_safetensors(*new_tensors, saved, {{std::string(kIdKey), id}});
    new_tensors->flush();
  }
  if (!text_file) {  // A device or a pipe has got its text already.
    if (new_tensors) new_tensors->commit();
    return;
  }

  const Descriptor lock = lock_for_saving(*text_file);
  if (!new_tensors) {
    new_text.commit();
    remove_tensors_of_old_graph(tensors_path);
    return;
  }
  try {
    replace_tensors(path, text, id, *new_tensors, both_texts);
    new_text.commit();
  } catch (const Error& error) {
    if (!new_tensors->is_in_place()) throw;
    throw Error(cat(error.what(), "; the new graph has replaced any old one, but save it again"));
  }
}

// A save replaces the text before the tensors, unless the text stays the same. So if the text is
// still in place once the tensors are open, the two belong together.
std::unique_ptr<FileReader> FilePair::open_both(const fs::path& path) {
  for (;;) {
    auto text = std::make_unique<FileReader>(path);
    tensors_path_ = tensors_path_of(path);
    tensors_fault_ = nullptr;
    try {
      unread_tensors_ = std::make_unique<FileReader>(tensors_path_);
    } catch (const Error&) {
      tensors_fault_ = std::current_exception();
    }
    if (text->descriptor().is_at(path)) return text;
  }
}

FilePair::FilePair(const fs::path& path) {
  const std::unique_ptr<FileReader> file = open_both(path);
  if (file->left() > size_limit(file->start()))
    file->refuse("IR text may take at most ", format_bytes(kMaxTextBytes));
  text_ = file->read_text(file->left(), "the text");
  if (!text_.starts_with(kUnfinished)) return;
  std::string id;
  try {
    id = id_of(tensors());
  } catch (const Error&) {
    tensors_fault_ = std::current_exception();  // The old text counts, and may need no tensors.
  }
  text_ = text_for(text_, id);
}

SafetensorsFile& FilePair::tensors() {
  if (tensors_fault_) std::rethrow_exception(tensors_fault_);
  if (!tensors_) tensors_ = std::make_unique<SafetensorsFile>(std::move(unread_tensors_));
  return *tensors_;
}

}  // namespace lazuli::frontend
