// Safetensors in several files, with an index as transformers writes it:
//   {"metadata": {...}, "weight_map": {"tensor's name": "file's name", ...}}
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "frontend/io/safetensors.hpp"

namespace lazuli::frontend {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using WeightMap = std::map<std::string, std::string>;

constexpr std::size_t kMaxOpenShards = 64;
constexpr std::size_t kMaxTensors = 1 << 20;

// The parser keeps nothing, so the memory that this takes is that of the result.
WeightMap read_weight_map(FileReader& index) {
  if (index.left() > kMaxJsonBytes)
    index.refuse("an index of shards may take at most ", kMaxJsonBytes, " bytes");
  if (index.start().substr(0, 4).find('\0') != std::string_view::npos) {
    index.refuse_other_formats();
    index.refuse("this is UTF-16 or binary; an index of shards must be saved as UTF-8");
  }
  WeightMap shards;
  std::string section, name;
  bool has_map = false;
  const auto visit = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (depth > kMaxJsonNesting) index.refuse("the index is nested too deeply");
    if (depth == 0) return event == object_start;
    if (depth == 1 && event == key) parsed.get_to(section);
    if (section != "weight_map") return false;
    if (depth == 1) {
      has_map |= event == object_start;
      return event == object_start;
    }
    if (event == key) {
      parsed.get_to(name);
    } else if (event != value || !parsed.is_string()) {
      index.refuse("the weight_map must give a file's name for each tensor");
    } else if (!shards.emplace(name, parsed.get<std::string>()).second) {
      index.refuse("tensor \"", name, "\" is listed twice");
    }
    if (shards.size() > kMaxTensors) index.refuse("it lists over ", kMaxTensors, " tensors");
    return false;
  };
  try {
    std::ignore = Json::parse(index.read_text(index.left(), "the index"), visit);
  } catch (const Json::exception& error) {
    index.refuse_other_formats();
    index.refuse("the index is damaged: ", error.what());
  }
  if (!has_map) index.refuse("this JSON has no weight_map, so it is no index of shards");
  return shards;
}

class Shards final : public TensorSource {
 public:
  explicit Shards(FileReader& index) : index_(index.path()), shard_of_(read_weight_map(index)) {
    std::error_code error;
    folder_ = fs::canonical(fs::absolute(index_, error).parent_path(), error);
    if (!error) real_folder_ = fs::weakly_canonical(index_, error).parent_path();
    if (error) index.refuse(error);
    for (const auto& [name, shard] : shard_of_) {
      const fs::path path = shard;
      if (path.is_absolute() || std::ranges::find(path, "..") != path.end() ||
          shard.find('\0') != std::string::npos) {
        index.refuse("the shard \"", shard.c_str(), "\" must be in or below the index's folder");
      }
    }
  }

  [[nodiscard]] std::vector<std::string> names() const override { return keys_of(shard_of_); }
  void check_type(const std::string& name) override { shard_with(name).check_type(name); }
  NDArray load(const std::string& name) override { return shard_with(name).load(name); }

  // Where shards disagree, the first by name wins.
  Metadata metadata() override {
    std::set<std::string> shards;
    for (const auto& [name, shard] : shard_of_) shards.insert(shard);
    Metadata all;
    for (const std::string& shard : shards) all.merge(open(shard).metadata());
    return all;
  }

 private:
  // In a Hugging Face cache, the index and its shards are all links into one other folder.
  SafetensorsFile& open(const std::string& shard) {
    if (const auto found = open_.find(shard); found != open_.end()) return found->second;
    const fs::path path = folder_ / shard;
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (error)
      fail_at(Operation::site(), error, cat(index_.string(), ": its shard ", path.string()));
    if (!lies_below(real, folder_) && !lies_below(real, real_folder_)) {
      fail(index_.string(), ": the shard \"", shard, "\" is a link to ", real.string(),
           ", outside the index's folder; copy it there, or open it by itself");
    }
    if (open_.size() == kMaxOpenShards) open_.clear();
    return open_.try_emplace(shard, std::make_unique<FileReader>(path)).first->second;
  }

  SafetensorsFile& shard_with(const std::string& name) {
    const std::string& shard = shard_of_.at(name);
    SafetensorsFile& file = open(shard);
    if (!file.contains(name))
      fail(index_.string(), ": it puts tensor \"", name, "\" in ", shard, ", which lacks it");
    return file;
  }

  fs::path index_;
  WeightMap shard_of_;
  fs::path folder_;       // That of the index's name.
  fs::path real_folder_;  // That of the file which the name leads to.
  std::map<std::string, SafetensorsFile> open_;
};

}  // namespace

std::unique_ptr<TensorSource> open_shards(FileReader& index) {
  return std::make_unique<Shards>(index);
}

}  // namespace lazuli::frontend
