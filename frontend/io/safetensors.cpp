// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <tuple>

#include "frontend/evaluate.hpp"
#include "frontend/io/file.hpp"
#include "frontend/record.hpp"
#include "lazuli/io.hpp"

namespace lazuli {

using namespace frontend;
using Json = nlohmann::json;

namespace {

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxNesting = 8;
constexpr int kMaxEventsPerTensor = 256;
constexpr std::string_view kMetadata = "__metadata__";

// Such as "F32".
std::string type_code(DType dtype) {
  if (dtype == DType::Bool) return "BOOL";
  if (dtype == DType::BFloat16) return "BF16";
  return cat(is_floating(dtype) ? 'F' : ir::is_signed(dtype) ? 'I' : 'U', 8 * itemsize(dtype));
}

struct Entry {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::string name;
  DType dtype = DType::Unknown;
  Shape shape;
};

Shape whole_numbers(const FileReader& file, const std::string& name, const Json& list) {
  Shape numbers;
  for (const Json& number : list.get_ref<const Json::array_t&>()) {
    if (!number.is_number_unsigned() || number.get<std::int64_t>() < 0) {
      file.refuse("tensor \"", name, "\" has a size or an offset that is not a whole number");
    }
    numbers.push_back(number.get<std::int64_t>());
  }
  return numbers;
}

Entry parse_entry(const FileReader& file, const std::string& name, const Json& fields) {
  const auto code = fields.at("dtype").get<std::string>();
  const auto types = all_dtypes();
  const auto dtype = std::ranges::find(types, code, type_code);
  if (dtype == types.end()) file.refuse("tensor \"", name, "\" has the unsupported type ", code);
  const Shape shape = whole_numbers(file, name, fields.at("shape"));
  const Shape offsets = whole_numbers(file, name, fields.at("data_offsets"));
  file.check_shape(shape, cat("tensor \"", name, '"'));
  if (offsets.size() != 2 ||
      std::cmp_not_equal(offsets[1] - offsets[0], ir::byte_count(shape, *dtype))) {
    file.refuse("the data_offsets of tensor \"", name, "\" do not fit its shape and type");
  }
  return {offsets[0], offsets[1], name, *dtype, shape};
}

std::vector<Entry> read_header(FileReader& file) {
  const std::uint64_t length = file.read_little_endian(8, "the header's length");
  if (length > kMaxHeaderBytes) {
    file.refuse("this is not a safetensors file: its header would take ", length,
                " bytes, and the format allows ", kMaxHeaderBytes);
  }
  // Each tensor's fields are dropped once they are read. A whole document would take up to 40 times
  // the header's size.
  std::vector<Entry> entries;
  std::string name;
  int events = 0;
  const auto keep = [&](int depth, Json::parse_event_t event, Json& parsed) {
    using enum Json::parse_event_t;
    if (depth > kMaxNesting) file.refuse("the header is nested too deeply");
    if (depth == 0) {
      if (event == object_start || event == object_end) return true;
      file.refuse("the header is damaged: it is no JSON object");
    }
    if (depth == 1 && event == key) {
      parsed.get_to(name);
      events = 0;
    }
    if (name == kMetadata) return false;
    if (++events > kMaxEventsPerTensor)
      file.refuse("tensor \"", name, "\" has too many fields, or over ", ir::kMaxRank, " axes");
    if (depth > 1 || event == key || event == object_start || event == array_start) return true;
    entries.push_back(parse_entry(file, name, parsed));
    return false;
  };
  try {
    std::ignore = Json::parse(file.read_text(length, "the header"), keep);
  } catch (const Json::exception& error) {
    file.refuse("the header is damaged: ", error.what());
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  return entries;
}

}  // namespace

std::map<std::string, NDArray> load_safetensors(const std::filesystem::path& path,
                                                SourceLocation where) {
  const Operation operation("load_safetensors", where);
  FileReader file(path);
  std::map<std::string, NDArray> arrays;
  std::int64_t position = 0;
  for (const Entry& entry : read_header(file)) {
    const std::string what = cat("tensor \"", entry.name, '"');
    if (arrays.contains(entry.name)) file.refuse(what, " is listed twice");
    if (entry.begin < position) file.refuse(what, " overlaps the one before it");
    file.skip(entry.begin - position, what);
    arrays.emplace(entry.name, file.read_array(entry.shape, entry.dtype, what));
    position = entry.end;
  }
  return arrays;
}

void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, NDArray>& arrays, SourceLocation where) {
  const Operation operation("save_safetensors", where);
  if (arrays.contains(std::string(kMetadata))) fail("the format reserves the name ", kMetadata);
  std::vector<std::pair<const std::string*, NodePtr>> tensors;
  std::vector<NodePtr> nodes;
  for (const auto& [name, array] : arrays)
    tensors.emplace_back(&name, nodes.emplace_back(Access::node(array)));
  evaluate(nodes);
  // The widest types first, so that a reader that maps the file finds every tensor aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& t) { return itemsize(t.second->dtype); });

  Json fields = Json::object();
  std::vector<std::span<const std::byte>> pieces(1);
  std::vector<std::shared_ptr<runtime::Storage>> on_host;
  std::size_t position = 0;
  for (const auto& [name, node] : tensors) {
    fields[*name] = {{"dtype", type_code(node->dtype)},
                     {"shape", std::vector(node->shape.begin(), node->shape.end())},
                     {"data_offsets", {position, position + node->bytes()}}};
    position += node->bytes();
    pieces.push_back(on_host.emplace_back(runtime::on_host(node->storage))->contents());
  }
  std::string header;
  try {
    header = fields.dump();
  } catch (const Json::exception& error) {
    fail("a name is not UTF-8: ", error.what());
  }
  header.resize(ir::round_up<std::size_t>(header.size(), 8), ' ');
  header.insert(0, little_endian(header.size(), 8));
  pieces[0] = std::as_bytes(std::span(header));
  replace_file(path, pieces);
}

}  // namespace lazuli
