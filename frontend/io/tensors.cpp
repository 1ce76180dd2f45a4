// The public ways to files of named tensors: all at once, or one by one.
#include "frontend/io/tensors.hpp"

#include <algorithm>
#include <mutex>

#include "frontend/io/safetensors.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "lazuli/io.hpp"

namespace lazuli {

using namespace frontend;

namespace {

// It starts with a length of under 2^32, and then a JSON object.
bool is_safetensors(const FileReader& file) {
  return file.start().find(std::string_view("\0\0\0\0{", 5), 4) == 4;
}

// By its contents too, since the files of a Hugging Face cache are named after their hashes.
bool is_index(const FileReader& file) {
  const std::string_view start = file.start();
  if (is_safetensors(file)) return false;
  return file.path().extension() == ".json" ||
         (start.starts_with('{') && start.find('\0') == std::string_view::npos);
}

std::unique_ptr<TensorSource> open_safetensors(std::unique_ptr<FileReader> file) {
  if (is_index(*file)) return open_shards(*file);
  return std::make_unique<SafetensorsFile>(std::move(file));
}

}  // namespace

Tensors frontend::load_all(TensorSource& source) {
  const std::vector<std::string> names = source.names();
  for (const std::string& name : names) source.check_type(name);
  Tensors arrays;
  for (const std::string& name : names) arrays.emplace(name, source.load(name));
  return arrays;
}

std::vector<SavedTensor> frontend::for_saving(const Tensors& arrays) {
  std::vector<NodePtr> nodes;
  for (const auto& [name, array] : arrays) nodes.push_back(Internals::node(array));
  evaluate(nodes);
  std::vector<SavedTensor> tensors;
  for (const auto& [name, array] : arrays) {
    const NodePtr node = evaluated_node(array);
    tensors.push_back({name, node->dtype, node->shape, runtime::on_host(node->storage)});
  }
  return tensors;
}

Tensors load_safetensors(const std::filesystem::path& path, SourceLocation where) {
  const FileOperation operation(FileOperation::Read, "load_safetensors", where);
  return load_all(*open_safetensors(std::make_unique<FileReader>(path)));
}

template <class>
void save_safetensors(const std::filesystem::path& path, const Tensors& arrays,
                      const Metadata& metadata, SourceLocation where) {
  const FileOperation operation(FileOperation::Write, "save_safetensors", where);
  std::vector<SavedTensor> tensors = for_saving(arrays);
  runtime::Draft draft(Operation::site(), path);
  write_safetensors(draft, std::move(tensors), metadata);
  draft.commit();
}
template __attribute__((visibility("default"))) void save_safetensors<void>(
    const std::filesystem::path&, const Tensors&, const Metadata&, SourceLocation);

void save_safetensors(const std::filesystem::path& path, const Tensors& arrays,
                      SourceLocation where) {
  save_safetensors(path, arrays, Metadata(), where);
}

struct TensorFile::State {
  std::filesystem::path path;
  std::vector<std::string> names;
  std::unique_ptr<TensorSource> source;
  std::mutex mutex;  // For `source`.
};

TensorFile::TensorFile(const std::filesystem::path& path, SourceLocation where)
    : state_(std::make_shared<State>()) {
  const FileOperation operation(FileOperation::Read, "TensorFile", where);
  auto file = std::make_unique<FileReader>(path);
  const bool is_npz = is_zip(file->start()) && !is_safetensors(*file);
  state_->path = path;
  state_->source = is_npz ? open_npz(std::move(file)) : open_safetensors(std::move(file));
  state_->names = state_->source->names();
}

std::vector<std::string> TensorFile::names() const { return state_->names; }

NDArray TensorFile::load(const std::string& name, SourceLocation where) const {
  const FileOperation operation(FileOperation::Read, "TensorFile::load", where);
  if (!std::ranges::binary_search(state_->names, name))
    fail(state_->path.string(), ": it has no tensor \"", name, "\"; names() lists those it has");
  const std::scoped_lock lock(state_->mutex);
  return state_->source->load(name);
}

Metadata TensorFile::metadata(SourceLocation where) const {
  const FileOperation operation(FileOperation::Read, "TensorFile::metadata", where);
  const std::scoped_lock lock(state_->mutex);
  return state_->source->metadata();
}

}  // namespace lazuli
