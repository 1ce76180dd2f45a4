// For the `lazuli` command, whose files get the guarantees of the library's own saves.
#pragma once

#include <filesystem>
#include <string_view>

#pragma GCC visibility push(default)
namespace lazuli::detail {

/// Replaces the file in one step. Errors name `call`.
void save_text(std::string_view call, const std::filesystem::path& path, std::string_view text);

}  // namespace lazuli::detail
#pragma GCC visibility pop
