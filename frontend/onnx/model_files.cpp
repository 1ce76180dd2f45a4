#include "frontend/onnx/model_files.hpp"

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <charconv>
#include <map>

#include "ir/dims.hpp"

namespace lazuli::onnx {
namespace {

namespace fs = std::filesystem;
namespace io = google::protobuf::io;

using Wire = google::protobuf::internal::WireFormatLite;

// libonnx may read smaller tensors, such as shapes, when it converts a model.
constexpr int kSmallestLeft = 4 << 10;
// Among the keys of external data, it marks bytes that lie in the model's own file.
constexpr const char* kInModel = "lazuli.in_model";

// Parses a message up to the stream's limit. `take` reads each field with this number, which has a
// length.
template <class Take>
bool parse_around(io::CodedInputStream& in, google::protobuf::MessageLite& message, int field,
                  Take take) {
  std::string others;
  {
    io::StringOutputStream sink(&others);
    io::CodedOutputStream out(&sink);
    while (in.BytesUntilLimit() > 0) {
      const std::uint32_t tag = in.ReadTag();
      if (tag != Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
        if (!Wire::SkipField(&in, tag, &out)) return false;
        continue;
      }
      int length = 0;
      if (!in.ReadVarintSizeAsInt(&length) || length > in.BytesUntilLimit()) return false;
      const io::CodedInputStream::Limit outer = in.PushLimit(length);
      if (!take()) return false;
      in.PopLimit(outer);
    }
  }
  return message.MergeFromString(others);
}

bool parse_initializer(io::CodedInputStream& in, proto::TensorProto& tensor) {
  int offset = 0, length = 0;
  const bool is_whole = parse_around(in, tensor, proto::TensorProto::kRawDataFieldNumber, [&] {
    offset = in.CurrentPosition();
    length = in.BytesUntilLimit();
    return length < kSmallestLeft ? in.ReadString(tensor.mutable_raw_data(), length)
                                  : in.Skip(length);
  });
  if (length < kSmallestLeft || tensor.data_location() == proto::TensorProto::EXTERNAL)
    return is_whole;
  tensor.set_data_location(proto::TensorProto::EXTERNAL);
  for (const auto& [key, value] :
       {std::pair{kInModel, 1}, {"offset", offset}, {"length", length}}) {
    proto::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(cat(value));
  }
  return is_whole;
}

bool parse_graph(io::CodedInputStream& in, proto::GraphProto& graph) {
  return parse_around(in, graph, proto::GraphProto::kInitializerFieldNumber,
                      [&] { return parse_initializer(in, *graph.add_initializer()); });
}

// A model must not read whatever file it likes. With every link resolved, its data has to be a
// plain file below the folder that the model was given in, or below the one that it really is in.
// In a Hugging Face cache, the model and its data are links into one folder of blobs.
fs::path find_data(const fs::path& model, const fs::path& location, const std::string& what) {
  const std::string subject = cat("the data of ", what, " is in \"", location.string(), "\"");
  const auto refuse = [&](const auto&... cause) { fail(subject, cause...); };
  const auto resolved = [&](const fs::path& path) {
    std::error_code error;
    fs::path real = fs::canonical(path, error);
    if (error) fail_at(detail::Operation::site(), error, subject);
    return real;
  };
  if (location.is_absolute()) refuse(", but an absolute path is not allowed");
  const fs::path given_folder = resolved(model.parent_path());
  const fs::path real_folder = resolved(model).parent_path();
  std::error_code missing;
  const bool is_in_given = fs::exists(fs::symlink_status(given_folder / location, missing));
  fs::path data = resolved((is_in_given ? given_folder : real_folder) / location);
  if (!frontend::lies_below(data, given_folder) && !frontend::lies_below(data, real_folder))
    refuse(", which is outside the model's folder once every symbolic link is resolved");
  if (!fs::is_regular_file(data, missing)) refuse(", which is not a plain file");
  return data;
}

}  // namespace

proto::ModelProto ModelFiles::parse() {
  const frontend::FileReader& file = own_.emplace(model_);
  if (file.size() >= INT32_MAX)
    fail("a model may take at most 2 GiB; save its weights as external data");
  io::FileInputStream stream(file.descriptor().get());
  io::CodedInputStream in(&stream);
  std::ignore = in.PushLimit(static_cast<int>(file.size()));
  proto::ModelProto model;
  if (!parse_around(in, model, proto::ModelProto::kGraphFieldNumber,
                    [&] { return parse_graph(in, *model.mutable_graph()); }))
    fail("it is no ONNX model, or it is damaged or cut short: protobuf cannot parse it");
  return model;
}

NDArray ModelFiles::read(const proto::TensorProto& tensor, const Shape& shape, DType dtype) {
  const std::string what = cat("the tensor \"", tensor.name(), '"');
  const std::size_t bytes = ir::byte_count(shape, dtype);
  std::map<std::string, std::string> keys{{"offset", "0"}, {"length", cat(bytes)}};
  for (const auto& entry : tensor.external_data()) keys[entry.key()] = entry.value();
  const auto number = [&](const std::string& key) {
    const std::string_view text = keys[key];
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end())
      fail(what, " has the ", key, " \"", text, "\", which is no number of bytes");
    return value;
  };
  if (number("length") != bytes)
    fail(what, " of shape ", shape, " takes ", bytes, " bytes, not ", number("length"));
  const bool is_in_model = own_ && keys.contains(kInModel);
  if (!is_in_model && (!latest_ || latest_location_ != keys["location"])) {
    latest_location_ = keys["location"];
    latest_.emplace(find_data(fs::absolute(model_), latest_location_, what));
  }
  frontend::FileReader& file = is_in_model ? *own_ : *latest_;
  file.seek(0);
  file.skip(number("offset"), cat("what comes before ", what));
  return file.read_array(shape, dtype, what);
}

}  // namespace lazuli::onnx
