// NumPy's .npz format: a zip archive with a member NAME.npy for each array.
#include <fcntl.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <exception>
#include <tuple>

#include "frontend/io/npy.hpp"
#include "frontend/io/tensors.hpp"
#include "lazuli/io.hpp"
#include "runtime/draft.hpp"

namespace lazuli {

using namespace frontend;

namespace {

constexpr std::string_view kEnding = ".npy";
constexpr std::size_t kMaxNameBytes = 0xFFFF - kEnding.size();
constexpr std::uint64_t kMaxDeflateRatio = 1032;  // 258 bytes from 2 bits.

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const { Free(object); }
};
using Archive = std::unique_ptr<zip_t, FreeWith<zip_discard>>;
using Source = std::unique_ptr<zip_source_t, FreeWith<zip_source_free>>;

class MemberReader final : public Reader {
 public:
  MemberReader(const FileReader& file, zip_t* archive, const zip_stat_t& member)
      : Reader(cat(file.path().string(), ": ", member.name)),
        member_(zip_fopen_index(archive, member.index, 0)) {
    if (!member_) refuse(zip_strerror(archive));
    set_left(member.size);
  }

  // libzip compares the checksum only when it meets the member's end.
  void finish() {
    constexpr std::uint64_t kStep = 1 << 16;
    while (left() > 0) read_text(std::min(left(), kStep), "");
    std::byte extra{};
    if (try_read({&extra, 1}) > 0) refuse("it is damaged: it is longer than the archive says");
  }

 private:
  std::size_t try_read(std::span<std::byte> destination) {
    const zip_int64_t bytes = zip_fread(member_.get(), destination.data(), destination.size());
    if (bytes < 0) refuse("it is damaged: ", zip_file_strerror(member_.get()));
    return bytes;
  }

  std::size_t read_some(std::span<std::byte> destination) override {
    const std::size_t bytes = try_read(destination);
    if (bytes == 0) refuse("it is damaged: it is shorter than the archive says");
    return bytes;
  }

  std::unique_ptr<zip_file_t, FreeWith<zip_fclose>> member_;
};

class NpzFile final : public TensorSource {
 public:
  explicit NpzFile(std::unique_ptr<FileReader> file) : file_(std::move(file)) {
    open();
    std::uint64_t unclaimed = file_->size();
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
      zip_stat_t member;
      if (zip_stat_index(archive_.get(), i, 0, &member) != 0)
        file_->refuse(zip_strerror(archive_.get()));
      // Members that share their bytes could make a small file fill any memory.
      if (member.comp_size > unclaimed)
        file_->refuse("the archive is damaged: its members take more bytes than it has");
      unclaimed -= member.comp_size;
      add(member);
    }
  }

  [[nodiscard]] std::vector<std::string> names() const override { return keys_of(members_); }

  NDArray load(const std::string& name) override {
    const zip_stat_t& member = members_.at(name);
    const bool is_stored = member.comp_method == ZIP_CM_STORE;
    if (!is_stored && member.comp_method != ZIP_CM_DEFLATE)
      file_->refuse(member.name, " is neither stored nor deflated, which are the ways of NumPy");
    if (member.size / (is_stored ? 1 : kMaxDeflateRatio) > member.comp_size) {
      file_->refuse("the archive is damaged: ", member.name, " cannot have ", member.size,
                    " bytes in ", member.comp_size);
    }
    MemberReader reader(*file_, archive_.get(), member);
    NDArray array = read_npy(reader, kLoadTheOthers);
    reader.finish();
    return array;
  }

 private:
  void open() {
    if (!is_zip(file_->start())) {
      file_->refuse_other_formats();
      file_->refuse("this is not an .npz file");
    }
    runtime::Descriptor copy(fcntl(file_->descriptor().get(), F_DUPFD_CLOEXEC, 0));
    FileHandle stream(fdopen(copy.get(), "rb"));
    if (!stream) file_->refuse(runtime::last_error());
    copy.release();
    Source source(zip_source_filep_create(stream.get(), 0, ZIP_LENGTH_TO_END, nullptr));
    if (!source) throw std::bad_alloc();
    std::ignore = stream.release();
    zip_error_t error;
    zip_error_init(&error);
    const std::unique_ptr<zip_error_t, FreeWith<zip_error_fini>> cleanup(&error);
    archive_.reset(zip_open_from_source(source.get(), ZIP_RDONLY, &error));
    if (!archive_)
      file_->refuse("the archive is damaged or cut short: ", zip_error_strerror(&error));
    std::ignore = source.release();
  }

  void add(const zip_stat_t& member) {
    std::string_view name = member.name;
    if (name.ends_with("/data.pkl")) file_->refuse(kPickleAdvice);
    // Folders, and what macOS adds when it zips one.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) return;
    if (name.ends_with(kEnding)) name.remove_suffix(kEnding.size());
    if (!members_.emplace(name, member).second)
      file_->refuse("the array \"", name, "\" is listed twice");
  }

  std::unique_ptr<FileReader> file_;
  Archive archive_;
  std::map<std::string, zip_stat_t> members_;  // Their names point into the archive.
};

// Lets libzip write into a draft, in place of a temporary file of its own.
struct DraftSink {
  runtime::Draft& draft;
  std::exception_ptr failure = nullptr;  // It must not unwind through libzip.

  zip_int64_t obey(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_WRITE:
        draft.write({static_cast<const std::byte*>(data), length});
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto* place = static_cast<const zip_source_args_seek_t*>(data);
        draft.seek(place->offset, place->whence);
        return 0;
      }
      case ZIP_SOURCE_TELL_WRITE: return draft.seek(0, SEEK_CUR);
      case ZIP_SOURCE_ERROR: {
        const std::array codes{ZIP_ER_WRITE, 0};
        std::ranges::copy(codes, static_cast<int*>(data));
        return sizeof(codes);
      }
      default: return 0;  // There is nothing to read, and the caller commits.
    }
  }

  static zip_int64_t call(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& sink = *static_cast<DraftSink*>(self);
    try {
      return sink.obey(data, length, command);
    } catch (...) {
      sink.failure = std::current_exception();
      return -1;
    }
  }
};

// libzip reads `header` and the tensor when the archive is closed.
void add_member(zip_t* archive, const SavedTensor& tensor, const std::string& header, int method) {
  if (tensor.name.size() > kMaxNameBytes || tensor.name.find('\0') != std::string::npos)
    fail("a name may have at most ", kMaxNameBytes, " bytes, and none that is zero");
  const auto fragment = [](std::span<const std::byte> bytes) {
    auto* first = reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(bytes.data()));
    return zip_buffer_fragment_t{first, bytes.size()};
  };
  const std::array fragments{fragment(std::as_bytes(std::span(header))),
                             fragment(tensor.storage->contents())};
  Source source(zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0));
  if (!source) throw std::bad_alloc();
  const std::string name = cat(tensor.name, kEnding);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_ENC_UTF_8);
  if (index < 0) fail("a name is not UTF-8, or cannot be added: ", zip_strerror(archive));
  std::ignore = source.release();
  // As in NumPy: zlib's usual level, a fixed date, and members that unzip as private files.
  constexpr int kLevel = 6, kFirstOf1980 = (1 << 5) | 1;
  constexpr zip_uint32_t kAttributes = zip_uint32_t{S_IFREG | S_IRUSR | S_IWUSR} << 16;
  if (zip_set_file_compression(archive, index, method, method == ZIP_CM_STORE ? 0 : kLevel) != 0 ||
      zip_file_set_dostime(archive, index, 0, kFirstOf1980, 0) != 0 ||
      zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX, kAttributes) != 0) {
    fail(zip_strerror(archive));
  }
}

void write_npz(const std::filesystem::path& path, const Tensors& arrays, int method) {
  std::map<std::string, std::string> headers;
  for (const auto& [name, array] : arrays) headers[name] = npy_header(array.dtype(), array.shape());
  const std::vector<SavedTensor> tensors = for_saving(arrays);

  runtime::Draft draft(Operation::site(), path);
  DraftSink sink{draft};
  Source source(zip_source_function_create(DraftSink::call, &sink, nullptr));
  Archive archive(zip_open_from_source(source.get(), ZIP_CREATE | ZIP_TRUNCATE, nullptr));
  if (!archive) throw std::bad_alloc();
  std::ignore = source.release();
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const SavedTensor& tensor : tensors)
    add_member(archive.get(), tensor, headers.at(tensor.name), method);
  if (zip_close(archive.get()) == 0) std::ignore = archive.release();
  if (sink.failure) std::rethrow_exception(sink.failure);
  if (archive) fail(path.string(), ": ", zip_strerror(archive.get()));
  draft.commit();
}

}  // namespace

std::unique_ptr<TensorSource> frontend::open_npz(std::unique_ptr<FileReader> file) {
  return std::make_unique<NpzFile>(std::move(file));
}

Tensors load_npz(const std::filesystem::path& path, SourceLocation where) {
  const FileOperation operation(FileOperation::Read, "load_npz", where);
  return load_all(*open_npz(std::make_unique<FileReader>(path)));
}

void save_npz(const std::filesystem::path& path, const Tensors& arrays, SourceLocation where) {
  const FileOperation operation(FileOperation::Write, "save_npz", where);
  write_npz(path, arrays, ZIP_CM_STORE);
}

void save_npz_compressed(const std::filesystem::path& path, const Tensors& arrays,
                         SourceLocation where) {
  const FileOperation operation(FileOperation::Write, "save_npz_compressed", where);
  write_npz(path, arrays, ZIP_CM_DEFLATE);
}

}  // namespace lazuli
