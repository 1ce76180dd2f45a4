// A graph's text and its tensors, in two files that are replaced and read as one.
//
// Two renames cannot be one step, so a save takes three, and the files mean one graph after each:
//
//   1. The new text is put above the old one, as comments, with the ID of the new tensors.
//   2. The tensors are replaced. Their metadata has that ID, so the new text now counts.
//   3. The text is replaced by the new text alone.
//
// The ID matters only while those comments are there, so a finished pair can be edited freely.
#pragma once

#include <exception>

#include "frontend/io/safetensors.hpp"

namespace lazuli::frontend {

// With no tensors, it writes only the text.
void save_pair(const std::filesystem::path& path, const std::string& text, const Tensors& tensors);

// The two files as they were at one moment. It takes no lock, and writes nothing.
class FilePair {
 public:
  explicit FilePair(const std::filesystem::path& path);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::filesystem::path& tensors_path() const { return tensors_path_; }
  // Throws if that file cannot be read, which is no fault until the text names a tensor.
  SafetensorsFile& tensors();

 private:
  std::unique_ptr<FileReader> open_both(const std::filesystem::path& path);

  std::string text_;
  std::filesystem::path tensors_path_;
  std::unique_ptr<FileReader> unread_tensors_;
  std::unique_ptr<SafetensorsFile> tensors_;
  std::exception_ptr tensors_fault_;
};

}  // namespace lazuli::frontend
