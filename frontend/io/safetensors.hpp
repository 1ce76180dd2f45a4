// One file in the safetensors format.
#pragma once

#include "frontend/io/tensors.hpp"
#include "runtime/draft.hpp"

namespace lazuli::frontend {

// For a header, and for an index of shards. The size is the format's own limit.
inline constexpr std::uint64_t kMaxJsonBytes = 100'000'000;
inline constexpr int kMaxJsonNesting = 8;

class SafetensorsFile final : public TensorSource {
 public:
  struct Entry {
    std::int64_t begin = 0;
    std::int64_t end = 0;
    DType dtype = DType::Unknown;  // Also for a type that lazuli lacks.
    std::string type_code;
    Shape shape;
  };

  // Reads the header, and checks it against the file's length.
  explicit SafetensorsFile(std::unique_ptr<FileReader> file);

  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const override;
  void check_type(const std::string& name) override;
  NDArray load(const std::string& name) override;
  Metadata metadata() override;

 private:
  void parse_header(const std::string& text);
  void check_layout() const;

  std::unique_ptr<FileReader> file_;
  std::uint64_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
  Metadata metadata_;
  std::string metadata_fault_;  // It does not keep the tensors from loading.
};

void write_safetensors(runtime::Draft& draft, std::vector<SavedTensor> tensors,
                       const Metadata& metadata);

}  // namespace lazuli::frontend
