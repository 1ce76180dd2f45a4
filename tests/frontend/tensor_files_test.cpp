// Files of several named tensors: .npz, safetensors' metadata and shards, and loading by name.
#include <thread>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Strings = std::vector<std::string>;
using Metadata = std::map<std::string, std::string>;

std::string little(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

class TensorFiles : public ::testing::Test {
 protected:
  fs::path safetensors(const std::string& header, const std::string& data = "") {
    return folder.write("x.safetensors", little(header.size(), 8) + header + data);
  }
  fs::path index(const std::string& weights, const std::string& name = "m.index.json") {
    return folder.write(name,
                        R"({"metadata": {"total_size": 9}, "weight_map": {)" + weights + "}}");
  }

  const TemporaryFolder folder;
  const fs::path file = folder / "file";
};

TEST_F(TensorFiles, NpzKeepsEveryTypeAndOddShape) {
  std::map<std::string, NDArray> all{{"", ones({1})}, {"a/b.npy", zeros({10000})}};
  for (const DType dtype : all_dtypes()) {
    if (dtype == DType::BFloat16) continue;
    for (const Shape& shape : {Shape{}, Shape{2, 0}, Shape{2, 1, 3}})
      all["é " + std::to_string(all.size())] = (noise(1, shape) * 100).astype(dtype);
  }
  save_npz(file, all);
  save_npz_compressed(folder / "small", all);
  EXPECT_LT(fs::file_size(folder / "small") + 39000, fs::file_size(file));
  for (const auto& loaded : {load_npz(file), load_npz(folder / "small")}) {
    ASSERT_EQ(loaded.size(), all.size());
    for (const auto& [name, x] : all) EXPECT_TRUE(matches(loaded.at(name), x));
  }
  save_npz(file, {});
  EXPECT_TRUE(load_npz(file).empty());
}

TEST_F(TensorFiles, NpzRefusesWhatItCannotHold) {
  EXPECT_TRUE(fails_with([&] { save_npz(file, {{"x", ones({1}, DType::BFloat16)}}); }, {"bfloat"}));
  EXPECT_TRUE(fails_with([&] { save_npz(file, {{"\xff", ones({1})}}); }, {"UTF-8"}));
  EXPECT_TRUE(fails_with([&] { save_npz(file, {{"a\0b"s, ones({1})}}); }, {"zero"}));
  EXPECT_TRUE(
      fails_with([&] { save_npz(file, {{std::string(70000, 'x'), ones({1})}}); }, {"most"}));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(TensorFiles, ADamagedNpzIsRefusedOrGivesTheSameArray) {
  const NDArray x = noise(1, {20});
  for (const auto save : {save_npz, save_npz_compressed}) {
    save(file, {{"x", x}}, {});
    const std::string whole = folder.read("file");
    int refused = 0;
    for (std::size_t i = 0; i < whole.size(); ++i) {
      EXPECT_THROW(load_npz(folder.write("file", whole.substr(0, i))), Error) << i;
      std::string altered = whole;
      altered[i] ^= 0x10;
      try {
        const auto loaded = load_npz(folder.write("file", altered));
        ASSERT_EQ(loaded.size(), 1U) << i;
        EXPECT_TRUE(matches(loaded.begin()->second, x)) << i;
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 150);
  }
}

TEST_F(TensorFiles, AnNpzWhoseSizesLieIsRefusedBeforeAnythingIsAllocated) {
  constexpr std::size_t kPackedAt = 20, kUnpackedAt = 24;
  for (const auto save : {save_npz, save_npz_compressed}) {
    save(file, {{"x", ones({4})}}, {});
    const std::string whole = folder.read("file");
    for (const std::size_t field : {kPackedAt, kUnpackedAt}) {
      const std::size_t place = whole.rfind("PK\1\2") + field;
      (void)folder.write("file", std::string(whole).replace(place, 4, little(1U << 31, 4)));
      EXPECT_TRUE(fails_with([&] { load_npz(file); },
                             {field == kPackedAt ? "more bytes than it has" : "cannot have"}));
    }
  }
}

TEST_F(TensorFiles, MetadataIsCarriedThroughALoadAndASave) {
  const Metadata metadata{{"format", "pt"}, {"", "\"é\"\n"}, {"config", R"({"layers": [2]})"}};
  save_safetensors(file, {{"x", arange(3)}}, metadata);
  save_safetensors(folder / "copy", load_safetensors(file), TensorFile(file).metadata());
  EXPECT_EQ(TensorFile(folder / "copy").metadata(), metadata);
  EXPECT_EQ(folder.read("copy"), folder.read("file"));

  save_safetensors(file, {}, {{"format", "pt"}});
  EXPECT_TRUE(has(folder.read("file"), R"({"__metadata__":{"format":"pt"}})"));
  save_safetensors(file, {{"x", arange(3)}}, {});
  EXPECT_FALSE(has(folder.read("file"), "__metadata__"));
  EXPECT_TRUE(fails_with([&] { save_safetensors(file, {}, {{"a", "\xff"}}); }, {"UTF-8"}));
}

TEST_F(TensorFiles, MetadataThatIsNotTextDoesNotStopALoad) {
  const auto with = [&](const std::string& metadata) {
    return TensorFile(safetensors(R"({"__metadata__":)" + metadata +
                                      R"(,"x":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})",
                                  "\7"));
  };
  EXPECT_EQ(with("null").metadata(), Metadata());
  EXPECT_EQ(with(R"({"step":3,"a":"b"})").metadata(), (Metadata{{"step", "3"}, {"a", "b"}}));
  for (const std::string metadata : {R"({"a":{"b":"c"}})", R"({"a":[]})", "[]", "1"}) {
    EXPECT_TRUE(holds(with(metadata).load("x"), {7}));
    EXPECT_TRUE(fails_with([&] { (void)with(metadata).metadata(); }, {"text to text"}));
  }
}

TEST_F(TensorFiles, AFloat8TensorLeavesTheOthersReadable) {
  const fs::path path = safetensors(R"({"w":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]},)"
                                    R"("b":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}})",
                                    "\1\2\3");
  for (const fs::path& way : {path, index(R"("w": "x.safetensors", "b": "x.safetensors")")}) {
    const TensorFile opened(way);
    EXPECT_EQ(opened.names(), (Strings{"b", "w"}));
    EXPECT_TRUE(holds(opened.load("b"), {3}));
    EXPECT_TRUE(fails_with([&] { (void)opened.load("w"); }, {"\"w\"", "F8_E4M3"}));
    EXPECT_TRUE(fails_with([&] { (void)opened.load("c"); }, {"no tensor \"c\"", "names()"}));
    EXPECT_TRUE(fails_with([&] { load_safetensors(way); }, {"F8_E4M3", "TensorFile", "by name"}));
  }
}

TEST_F(TensorFiles, AnOpenFileOutlastsASaveAndServesManyThreads) {
  for (const auto save :
       {+save_npz_compressed, static_cast<decltype(&save_npz)>(save_safetensors)}) {
    const std::map<std::string, NDArray> old{{"a", noise(1, {5000})}, {"b", noise(2, {5000})}};
    save(file, old, {});
    const TensorFile opened(file);
    save(file, {{"a", ones({1})}}, {});
    std::vector<std::jthread> threads;
    for (const auto& entry : old) {
      threads.emplace_back([&] {
        for (int i = 0; i < 20; ++i) EXPECT_TRUE(matches(opened.load(entry.first), entry.second));
      });
    }
  }
}

TEST_F(TensorFiles, ShardsLoadByTheirIndex) {
  std::string weights;
  for (int i = 0; i < 100; ++i) {
    const std::string name = std::to_string(i);
    save_safetensors(folder / name, {{name, array(i)}}, {{"format", "pt"}});
    weights.append(i > 0 ? ",\r\n\"" : "\"").append(name).append("\": \"").append(name) += '"';
  }
  const auto loaded = load_safetensors(index(weights));
  ASSERT_EQ(loaded.size(), 100U);
  for (const auto& [name, x] : loaded) EXPECT_EQ(x.item<int>(), std::stoi(name));
  EXPECT_EQ(TensorFile(index(weights, "no ending")).metadata(), (Metadata{{"format", "pt"}}));

  fs::remove(folder / "7");
  EXPECT_TRUE(holds(TensorFile(index(weights)).load("8"), {8}));
  EXPECT_TRUE(fails_with([&] { load_safetensors(index(weights)); }, {"/7", "No such file"}));
}

TEST_F(TensorFiles, ShardsLoadFromAHuggingFaceCache) {
  fs::create_directories(folder / "snapshots/main");
  fs::create_directories(folder / "blobs");
  save_safetensors(folder / "blobs/1", {{"x", arange(2)}});
  index(R"("x": "model-1.safetensors")", "blobs/0");
  fs::create_symlink("../../blobs/0", folder / "snapshots/main/m.index.json");
  fs::create_symlink("../../blobs/1", folder / "snapshots/main/model-1.safetensors");
  EXPECT_TRUE(holds(load_safetensors(folder / "snapshots/main/m.index.json").at("x"), {0, 1}));
}

TEST_F(TensorFiles, AShardMustBeInTheFolderOfItsIndex) {
  fs::create_directories(folder / "in/below");
  save_safetensors(folder / "inner", {{"x", ones({1})}});
  fs::copy(folder / "inner", folder / "in/below/shard");
  fs::create_symlink("../inner", folder / "in/link");
  fs::create_symlink("..", folder / "in/up");
  const auto load = [&](const std::string& shard) {
    return load_safetensors(index(R"("x": ")" + shard + '"', "in/m.json"));
  };
  EXPECT_TRUE(holds(load("below/shard").at("x"), {1}));
  for (const std::string& shard : {"../inner"s, "below/../../inner"s, (folder / "inner").string(),
                                   "link"s, "up/inner"s, R"(below/shard\u0000)"s}) {
    EXPECT_TRUE(fails_with([&] { load(shard); }, {"the index's folder"})) << shard;
  }
}

TEST_F(TensorFiles, ABadIndexNamesTheCause) {
  save_safetensors(file, {{"x", ones({1})}});
  const auto load = [&](const std::string& text) {
    load_safetensors(folder.write("i.json", text));
  };
  EXPECT_TRUE(fails_with([&] { load(R"({"hidden_size": 3})"); }, {"no weight_map"}));
  EXPECT_TRUE(fails_with([&] { load(R"({"weight_map": {"x": "fi)"); }, {"i.json", "damaged"}));
  EXPECT_TRUE(fails_with([&] { load(R"({"weight_map": {"x": 1}})"); }, {"a file's name"}));
  EXPECT_TRUE(fails_with([&] { load(R"({"weight_map": {"x": []}})"); }, {"a file's name"}));
  EXPECT_TRUE(fails_with([&] { load(R"({"weight_map": {"y": "file"}})"); }, {"\"y\"", "lacks"}));
  EXPECT_TRUE(fails_with([&] { load(R"({"weight_map": {"x": "a", "x": "b"}})"); }, {"twice"}));
  EXPECT_TRUE(fails_with([&] { load(R"({"a":)" + std::string(100000, '[')); }, {"too deeply"}));
  EXPECT_TRUE(fails_with([&] { load("\xFF\xFE{\0}\0"s); }, {"UTF-16"}));
  EXPECT_NO_THROW(
      load("\xEF\xBB\xBF"
           R"({"weight_map": {"x": "file"}})"));
}

TEST_F(TensorFiles, EveryReaderSaysWhatAPointerOrAPickleIs) {
  const std::string number = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
  const auto zip = [](const std::string& name, const std::string& extra) {
    return "PK\3\4" + std::string(22, '\0') + little(name.size(), 2) + little(extra.size(), 2) +
           name + extra;
  };
  const std::pair<std::string, std::string> kinds[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"},
      {"\x80\2" + number, "PyTorch pickle"},
      {"\x80\4\x95" + little(13, 8) + number, "PyTorch pickle"},
      {zip("archive/data.pkl", ""), "PyTorch pickle"},
      {zip("script/data/0", "FB\0\0"s), "PyTorch pickle"}};
  const fs::path graph = folder.write("m.lz", "lazuli 1\n%w = tensor : int8[99]\nreturn %w\n");
  const fs::path path = folder / "m.lz.safetensors";
  const std::function<void()> readers[] = {[&] { load_npy(path); },
                                           [&] { load_npz(path); },
                                           [&] { load_safetensors(path); },
                                           [&] { load_safetensors(index(R"("w": "m.lz.safetensors")")); },
                                           [&] { (void)TensorFile(path); },
                                           [&] { Graph::load(path); },
                                           [&] { Graph::load(graph); }};
  for (const auto& [bytes, message] : kinds) {
    (void)folder.write("m.lz.safetensors", bytes);
    for (const auto& read : readers) EXPECT_TRUE(fails_with(read, {"m.lz.safetensors", message}));
  }
  Graph::of({noise(1, {100})}).save(path);  // A save replaces such a file.
  EXPECT_TRUE(matches(Graph::load(path)()[0], noise(1, {100})));
}

TEST_F(TensorFiles, AFileOfAnotherFormatIsNamed) {
  save_npy(file, ones({1}));
  EXPECT_TRUE(fails_with([&] { load_npz(file); }, {"use load_npy"}));
  EXPECT_TRUE(fails_with([&] { load_safetensors(file); }, {"use load_npy"}));
  save_npz(file, {{"x", ones({1})}});
  EXPECT_TRUE(fails_with([&] { load_npy(file); }, {"use load_npz"}));
  EXPECT_TRUE(fails_with([&] { load_safetensors(file); }, {"use load_npz"}));
  EXPECT_TRUE(fails_with([&] { load_npy(folder.write("x", "\x80\4\x95...")); }, {"Python pickle"}));
}

TEST_F(TensorFiles, AHeaderWhoseLengthStartsAsAPickleOrAnIndexDoesIsRead) {
  for (const std::size_t length : {0x280, 0x7B}) {
    std::string header = R"({"x":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
    header.resize(length, ' ');
    EXPECT_TRUE(holds(load_safetensors(safetensors(header, "\7")).at("x"), {7}));
  }
}

}  // namespace
}  // namespace lazuli::testing
