// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#include "frontend/io/safetensors.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "ir/numeric.hpp"

namespace lazuli::frontend {
namespace {

using Json = nlohmann::json;
using Event = Json::parse_event_t;
using Entry = SafetensorsFile::Entry;

constexpr int kMaxEventsPerTensor = 256;
constexpr std::size_t kMaxMetadataKeys = 1 << 20;
constexpr std::string_view kMetadata = "__metadata__";

// Such as "F32".
std::string type_code(DType dtype) {
  if (dtype == DType::Bool) return "BOOL";
  if (dtype == DType::BFloat16) return "BF16";
  return cat(is_complex(dtype)      ? 'C'
             : is_floating(dtype)   ? 'F'
             : ir::is_signed(dtype) ? 'I'
                                    : 'U',
             8 * itemsize(dtype));
}

std::string quoted_tensor(const std::string& name) { return cat("tensor \"", name, '"'); }

Shape whole_numbers(const FileReader& file, const std::string& name, const Json& list) {
  Shape numbers;
  for (const Json& number : list.get_ref<const Json::array_t&>()) {
    if (!number.is_number_unsigned() || number.get<std::int64_t>() < 0) {
      file.refuse(quoted_tensor(name), " has a size or an offset that is not a whole number");
    }
    numbers.push_back(number.get<std::int64_t>());
  }
  return numbers;
}

Entry parse_entry(const FileReader& file, const std::string& name, const Json& fields) {
  const auto code = fields.at("dtype").get<std::string>();
  const auto types = all_dtypes();
  const auto found = std::ranges::find(types, code, type_code);
  const DType dtype = found == types.end() ? DType::Unknown : *found;
  const Shape shape = whole_numbers(file, name, fields.at("shape"));
  const Shape offsets = whole_numbers(file, name, fields.at("data_offsets"));
  file.check_shape(shape, quoted_tensor(name));
  if (offsets.size() != 2 || offsets[1] < offsets[0] ||
      (dtype != DType::Unknown &&
       std::cmp_not_equal(offsets[1] - offsets[0], ir::byte_count(shape, dtype)))) {
    file.refuse("the data_offsets of ", quoted_tensor(name), " do not fit its shape and type");
  }
  return {offsets[0], offsets[1], dtype, code, shape};
}

}  // namespace

SafetensorsFile::SafetensorsFile(std::unique_ptr<FileReader> file) : file_(std::move(file)) {
  const std::uint64_t length = file_->read_little_endian(8, "the header's length");
  if (length > kMaxJsonBytes) {
    file_->refuse_other_formats();
    file_->refuse("this is not a safetensors file: its header would take ", length,
                  " bytes, and the format allows ", kMaxJsonBytes);
  }
  parse_header(file_->read_text(length, "the header"));
  data_start_ = file_->size() - file_->left();
  check_layout();
}

// Each tensor's fields are dropped once they are read. A whole document would take up to 40 times
// the header's size.
void SafetensorsFile::parse_header(const std::string& text) {
  std::string name, metadata_key;
  int events = 0;
  const auto keep_metadata = [&](int depth, Event event, const Json& parsed) {
    if (depth == 1 && event != Event::value && event != Event::array_start)
      return event != Event::object_end;
    if (depth == 1 && parsed.is_null()) return false;
    if (depth == 2 && event == Event::key) {
      parsed.get_to(metadata_key);
    } else if (depth == 1 || event != Event::value) {
      metadata_fault_ = "is not a map from text to text";
    } else if (metadata_.size() == kMaxMetadataKeys) {
      metadata_fault_ = cat("has over ", kMaxMetadataKeys, " keys");
    } else {
      metadata_[metadata_key] = parsed.is_string() ? parsed.get<std::string>() : parsed.dump();
    }
    return false;
  };
  const auto keep = [&](int depth, Event event, Json& parsed) {
    using enum Event;
    if (depth > kMaxJsonNesting) file_->refuse("the header is nested too deeply");
    if (depth == 0) {
      if (event == object_start || event == object_end) return true;
      file_->refuse("the header is damaged: it is no JSON object");
    }
    if (depth == 1 && event == key) {
      parsed.get_to(name);
      events = 0;
    }
    if (name == kMetadata) return keep_metadata(depth, event, parsed);
    if (++events > kMaxEventsPerTensor)
      file_->refuse(quoted_tensor(name), " has too many fields, or over ", ir::kMaxRank, " axes");
    if (depth > 1 || event == key || event == object_start || event == array_start) return true;
    if (!entries_.emplace(name, parse_entry(*file_, name, parsed)).second)
      file_->refuse(quoted_tensor(name), " is listed twice");
    return false;
  };
  try {
    std::ignore = Json::parse(text, keep);
  } catch (const Json::exception& error) {
    file_->refuse("the header is damaged: ", error.what());
  }
}

void SafetensorsFile::check_layout() const {
  std::vector<std::tuple<std::int64_t, std::int64_t, const std::string*>> spans;
  for (const auto& [name, entry] : entries_) spans.emplace_back(entry.begin, entry.end, &name);
  std::ranges::sort(spans);
  std::int64_t position = 0;
  for (const auto& [begin, end, name] : spans) {
    if (begin < position) file_->refuse(quoted_tensor(*name), " overlaps the one before it");
    file_->require(end, cat("the data up to the end of ", quoted_tensor(*name)));
    position = end;
  }
}

std::vector<std::string> SafetensorsFile::names() const { return keys_of(entries_); }

void SafetensorsFile::check_type(const std::string& name) {
  const Entry& entry = entries_.at(name);
  if (entry.dtype != DType::Unknown) return;
  file_->refuse(quoted_tensor(name), " has the unsupported type ", entry.type_code, kLoadTheOthers);
}

NDArray SafetensorsFile::load(const std::string& name) {
  check_type(name);
  const Entry& entry = entries_.at(name);
  file_->seek(data_start_ + entry.begin);
  return file_->read_array(entry.shape, entry.dtype, quoted_tensor(name));
}

Metadata SafetensorsFile::metadata() {
  if (!metadata_fault_.empty()) file_->refuse("its ", kMetadata, ' ', metadata_fault_);
  return metadata_;
}

void write_safetensors(runtime::Draft& draft, std::vector<SavedTensor> tensors,
                       const Metadata& metadata) {
  // The widest types first, so that a reader that maps the file finds every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const SavedTensor& tensor) { return itemsize(tensor.dtype); });
  Json fields = Json::object();
  if (metadata.size() > kMaxMetadataKeys)
    fail("the metadata may have at most ", kMaxMetadataKeys, " keys");
  if (!metadata.empty()) fields[kMetadata] = metadata;
  std::size_t position = 0;
  for (const auto& [name, dtype, shape, storage] : tensors) {
    if (name == kMetadata) fail("the format reserves the name ", kMetadata);
    const std::size_t begin = std::exchange(position, position + ir::byte_count(shape, dtype));
    fields[name] = {{"dtype", type_code(dtype)},
                    {"shape", std::vector(shape.begin(), shape.end())},
                    {"data_offsets", {begin, position}}};
  }
  std::string header;
  try {
    header = fields.dump();
  } catch (const Json::exception& error) {
    fail("a name or the metadata is not UTF-8: ", error.what());
  }
  header.resize(ir::round_up<std::size_t>(header.size(), 8), ' ');
  if (header.size() > kMaxJsonBytes) {
    fail("the names and the metadata take ", header.size(), " bytes, and the format allows ",
         kMaxJsonBytes);
  }
  draft.write(little_endian(header.size(), 8) + header);
  for (const SavedTensor& tensor : tensors) draft.write(tensor.storage->contents());
}

}  // namespace lazuli::frontend
