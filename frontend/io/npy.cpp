// NumPy's .npy format: a magic string, a version, and a Python dict that describes the data.
#include "frontend/io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "frontend/io/tensors.hpp"
#include "ir/numeric.hpp"
#include "lazuli/io.hpp"
#include "lazuli/manipulation.hpp"
#include "runtime/draft.hpp"

namespace lazuli {

using namespace frontend;

namespace {

constexpr std::uint64_t kMaxHeaderBytes = 1 << 16;
constexpr std::size_t kHeaderAlignment = 64;

// Such as "f4".
std::string type_code(DType dtype) {
  constexpr std::string_view kLetters = "?buifc";  // By TypeKind.
  return cat(kLetters[static_cast<std::size_t>(ir::kind_of(dtype))], itemsize(dtype));
}

struct Header {
  DType dtype = DType::Unknown;
  bool is_big_endian = false;
  std::optional<bool> is_fortran;
  std::optional<Shape> shape;
};

class HeaderParser {
 public:
  HeaderParser(const Reader& file, std::string_view text, std::string_view remedy)
      : file_(file), rest_(text), remedy_(remedy) {}

  Header parse() {
    Header header;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        parse_type(header);
      } else if (key == "fortran_order") {
        header.is_fortran = accept("True");
        if (header.is_fortran == false) expect("False");
      } else if (key == "shape") {
        header.shape = shape();
      } else {
        file_.refuse("the header has the unknown key '", key, "'");
      }
      accept(",");
    }
    return header;
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) file_.refuse("the header is damaged: expected ", token);
  }

  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void parse_type(Header& header) {
    if (accept("["))
      file_.refuse("it holds a structured array; save each field as an array", remedy_);
    const std::string_view descriptor = string();
    const std::string_view code =
        descriptor.substr(std::min(descriptor.find_first_not_of("<>|="), descriptor.size()));
    header.is_big_endian = descriptor.starts_with('>');
    const auto types = all_dtypes();  // float16 comes before bfloat16.
    const auto found = std::ranges::find(types, code, type_code);
    if (found == types.end()) {
      file_.refuse("the type '", descriptor,
                   "' is not supported, only bools, integers, floats of up to 64 bits, and pairs "
                   "of those as complex",
                   remedy_);
    }
    header.dtype = *found;
  }

  Shape shape() {
    Shape sizes;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) file_.refuse("the header is damaged: expected a size");
      rest_.remove_prefix(end - rest_.data());
      sizes.push_back(size);
      accept("L");  // Python 2 wrote this.
      accept(",");
    }
    return sizes;
  }

  const Reader& file_;
  std::string_view rest_;
  std::string_view remedy_;
};

}  // namespace

NDArray frontend::read_npy(Reader& file, std::string_view remedy) {
  if (file.left() < kNpyMagic.size() || file.read_text(kNpyMagic.size(), "") != kNpyMagic)
    file.refuse("this is not an .npy file", remedy);
  const std::uint64_t version = file.read_little_endian(2, "the version");
  if (version < 1 || version > 3) {
    file.refuse("version ", version % 256, '.', version / 256,
                " is not supported, only 1.0 to 3.0");
  }
  const std::uint64_t length = file.read_little_endian(version == 1 ? 2 : 4, "the header's length");
  if (length > kMaxHeaderBytes)
    file.refuse("the header is longer than ", kMaxHeaderBytes, " bytes");
  const Header header = HeaderParser(file, file.read_text(length, "the header"), remedy).parse();
  if (header.dtype == DType::Unknown || !header.is_fortran || !header.shape) {
    file.refuse("the header lacks one of descr, fortran_order and shape");
  }
  Shape shape = *header.shape;
  if (*header.is_fortran) std::ranges::reverse(shape);
  const NDArray stored = file.read_array(shape, header.dtype, "the data", header.is_big_endian);
  return *header.is_fortran ? transpose(stored) : stored;
}

std::string frontend::npy_header(DType dtype, const Shape& shape) {
  if (dtype == DType::BFloat16) {
    fail(".npy has no bfloat16; convert to float32 with astype, or use save_safetensors");
  }
  std::string dict = cat("{'descr': '", itemsize(dtype) == 1 ? '|' : '<', type_code(dtype),
                         "', 'fortran_order': False, 'shape': ", shape, ", }");
  const std::size_t before = kNpyMagic.size() + 4;
  dict.resize(ir::round_up(before + dict.size() + 1, kHeaderAlignment) - before - 1, ' ');
  return cat(kNpyMagic, little_endian(1, 2), little_endian(dict.size() + 1, 2), dict, '\n');
}

NDArray load_npy(const std::filesystem::path& path, SourceLocation where) {
  const FileOperation operation(FileOperation::Read, "load_npy", where);
  FileReader file(path);
  if (!file.start().starts_with(kNpyMagic)) file.refuse_other_formats();
  return read_npy(file);
}

void save_npy(const std::filesystem::path& path, const NDArray& x, SourceLocation where) {
  const FileOperation operation(FileOperation::Write, "save_npy", where);
  const std::string header = npy_header(x.dtype(), x.shape());
  const auto data = for_saving({{"", x}}).front().storage;
  runtime::Draft draft(Operation::site(), path);
  draft.write(header);
  draft.write(data->contents());
  draft.commit();
}

}  // namespace lazuli
