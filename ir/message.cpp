#include "ir/message.hpp"

#include <array>
#include <cmath>
#include <mutex>
#include <unordered_set>

#include "ir/fault.hpp"
#include "lazuli/error.hpp"

namespace lazuli {

void append(std::string& out, const Shape& shape) {
  out += '(';
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i > 0) out += ',';
    append(out, shape[i]);
  }
  out += shape.size() == 1 ? ",)" : ")";
}

void append(std::string& out, DType dtype) { out += dtype_name(dtype); }

void append(std::string& out, SourceLocation where) {
  const std::string_view path = where.file();
  out += cat(path.substr(path.rfind('/') + 1), ':', where.line());
}

const char* intern(const std::string& file) {
  // Names are never freed, and a server may load every model from a new path.
  constexpr std::size_t kMostBytes = std::size_t{8} << 20, kEntryBytes = 96;
  static std::mutex mutex;
  static auto* const names = new std::unordered_set<std::string>;
  static std::size_t bytes = 0;
  const std::scoped_lock lock(mutex);
  if (const auto found = names->find(file); found != names->end()) return found->c_str();
  if (bytes > kMostBytes) return "unnamed_file";
  bytes += file.size() + kEntryBytes;
  return names->insert(file).first->c_str();
}

std::string hexadecimal(std::uint64_t value) {
  char digits[16];
  return {digits, std::to_chars(digits, digits + sizeof(digits), value, 16).ptr};
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return cat(std::round(amount * 10) / 10, ' ', kUnits[unit]);
}

std::string Site::message(std::string_view cause) const {
  return where.line() == 0 ? cat(op, ": ", cause) : cat(op, ": ", cause, ", at ", where);
}

void Site::raise(std::string_view cause) const { throw Error(message(cause)); }

void internal_error(std::string_view what) {
  throw detail::FaultError(Fault::Internal,
                           cat("internal error in lazuli, please report it: ", what));
}

}  // namespace lazuli
