// Lets the command write its reports as safely as the library writes its own files.
#include "frontend/io/file.hpp"
#include "lazuli/detail/file.hpp"

namespace lazuli::detail {

void save_text(std::string_view call, const std::filesystem::path& path, std::string_view text) {
  const FileOperation operation(FileOperation::Write, call, SourceLocation::unknown());
  frontend::replace_file(path, text);
}

}  // namespace lazuli::detail
