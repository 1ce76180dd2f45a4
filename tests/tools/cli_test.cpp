// The `lazuli` command, as a shell runs it.
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "tests/tools/command.hpp"

namespace lazuli::testing {
namespace {

using Json = nlohmann::json;

TEST_F(Command, RunPrintsOrSavesItsOutputs) {
  EXPECT_EQ(lazuli("run twice.lz --input x=x.npy"), 0);
  EXPECT_EQ(out, "output_0 = [2. 5.]\noutput_1 = 7.0\n");
  EXPECT_EQ(err, "");
  EXPECT_EQ(lazuli("run --input x=x.npy twice.lz --output-dir a/b --device reference --threads 1"),
            0);
  EXPECT_TRUE(holds(load_npy(folder / "a/b/output_1.npy"), {7}));
}

TEST_F(Command, DumpShowsEachStageAndFormat) {
  EXPECT_EQ(lazuli("dump layer.lz"), 0);
  EXPECT_TRUE(has(out, "= tanh %6 : float32[512,128] @layer.lz:11\n"));
  EXPECT_EQ(lazuli("dump layer.lz --after post_ops"), 0);
  EXPECT_TRUE(has(out, "| tanh"));
  EXPECT_EQ(count(out, "kernel="), 0);
  EXPECT_EQ(lazuli("dump layer.lz --after all --no-fusion"), 0);
  EXPECT_EQ(count(out, "kernel="), 9);
  EXPECT_EQ(lazuli("dump layer.lz --after all --disable-pass post_ops -o fused.lz"), 0);
  EXPECT_EQ(count(folder.read("fused.lz"), "| "), 0);
  for (const auto& [format, part] : {std::pair{"dot", "cluster_1"},
                                     {"svg", "</svg>"},
                                     {"llvm", "define void"},
                                     {"asm", ".text"}}) {
    EXPECT_EQ(lazuli(std::string("dump fused.lz --after all --format ") + format), 0);
    EXPECT_TRUE(has(out, part));
  }
  EXPECT_EQ(lazuli("dump layer.lz --output-dir stages"), 0);
  EXPECT_TRUE(has(folder.read("stages/21-post_ops.lz"), "%weight = input"));
}

TEST_F(Command, ExplainCheckAndBenchMakeUpMissingInputs) {
  EXPECT_EQ(lazuli("explain layer.lz"), 0);
  EXPECT_TRUE(has(out, "% of the "));
  EXPECT_EQ(lazuli("explain layer.lz --no-run --json --html page.html"), 0);
  EXPECT_EQ(Json::parse(out)["kernels"][1]["backend"], "llvm");
  EXPECT_TRUE(has(folder.read("page.html"), "Memory over time"));
  EXPECT_EQ(lazuli("check layer.lz --trace trace.json"), 0);
  EXPECT_EQ(out, "ok: the passes and 2 kernels agree with the reference\n");
  EXPECT_FALSE(Json::parse(folder.read("trace.json"))["traceEvents"].empty());

  EXPECT_EQ(lazuli("bench layer.lz --json --unfused --seconds 0"), 0);
  const Json result = Json::parse(out);
  EXPECT_GT(result["first_ms"], result["compile_ms"]);
  EXPECT_GT(result["compile_stages_ms"]["llvm"], 0);
  EXPECT_GT(result["steady_us"], 0);
  EXPECT_EQ(result["kernels"], 2);
  EXPECT_GE(result["peak_bytes"], 4 * 512 * 128);
  EXPECT_LT(result["peak_bytes"],
            (4 * 512 * 128) + thread_count() * (1 << 20));  // oneDNN's scratch.
  EXPECT_EQ(result["unfused"]["kernels"], 9);
}

TEST_F(Command, DescribesItself) {
  EXPECT_EQ(lazuli("--version"), 0);
  EXPECT_TRUE(out.starts_with("lazuli 0."));
  EXPECT_EQ(lazuli("dump --help"), 0);
  EXPECT_TRUE(has(out, "merge_kernels"));
  EXPECT_EQ(lazuli("devices", "LAZULI_DEVICE=reference LAZULI_THREADS=3"), 0);
  EXPECT_TRUE(has(out, "reference (default)"));
  EXPECT_TRUE(has(out, "3 threads; LLVM"));
}

TEST_F(Command, BadUsageIsStatusTwoAndListsTheChoices) {
  expect_refused("", 2, {"run dump explain"});
  expect_refused("frob", 2, {"frob", "run dump explain"});
  expect_refused("run", 2, {"FILE"});
  expect_refused("dump layer.lz --after fuse", 2, {"fuse_loops", "all"});
  expect_refused("dump layer.lz --format png", 2, {"svg"});
  expect_refused("check layer.lz --disable-pass nope", 2, {"simplify"});
  expect_refused("run twice.lz --device gpu", 2, {"cpu"});
  expect_refused("run twice.lz --input x.npy", 2, {"NAME=FILE.npy"});
}

TEST_F(Command, BadInputIsStatusOneAndNamesTheCause) {
  expect_refused("run none.lz", 1, {"none.lz", "No such file"});
  expect_refused("run x.npy", 1, {"x.npy:1:1"});
  expect_refused("run twice.lz", 1, {"--input x=FILE.npy", "float32 of shape (2,)"});
  expect_refused("run twice.lz --input y=x.npy", 1, {"no input \"y\"", "x: float32"});
  expect_refused("run twice.lz --input x=x.npy --input x=x.npy", 1, {"twice"});
  expect_refused("check layer.lz --input bias=x.npy", 1,
                 {"(128,)", "x.npy holds float32 of shape (2,)"});
  expect_refused("explain layer.lz --no-run --html none/page.html", 1, {"none/page.html"});
  EXPECT_EQ(lazuli("devices", "LAZULI_THREADS=many"), 1);
  EXPECT_TRUE(has(err, "LAZULI_THREADS"));
}

TEST_F(Command, SaysWhatAGitLfsPointerIs) {
  for (const std::string name : {"lfs.lz", "lfs.npy"})
    (void)folder.write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
  expect_refused("run lfs.lz", 1, {"lfs.lz", "git lfs pull"});
  expect_refused("run twice.lz --input x=lfs.npy", 1, {"lfs.npy", "git lfs pull"});
}

TEST_F(Command, ReplacesItsOutputInOneStep) {
  namespace fs = std::filesystem;
  const auto is_private = fs::perms::owner_read | fs::perms::owner_write;
  for (const std::string command :
       {"explain layer.lz --no-run --html page", "dump layer.lz --format dot -o page"}) {
    fs::permissions(folder.write("page", "old"), is_private);
    EXPECT_EQ(lazuli(command, "ulimit -f 1; trap '' XFSZ;"), 1);
    EXPECT_TRUE(has(err, "page: File too large"));
    EXPECT_EQ(folder.read("page"), "old");
    EXPECT_EQ(lazuli(command), 0);
    EXPECT_TRUE(has(folder.read("page"), "matmul"));
    EXPECT_EQ(fs::status(folder / "page").permissions(), is_private);
  }
  EXPECT_EQ(lazuli("dump layer.lz --format dot -o /dev/stdout"), 0);
  EXPECT_EQ(out, folder.read("page"));
}

TEST_F(Command, KernelsHaveNamesForPerf) {
  EXPECT_EQ(lazuli("run twice.lz --input x=x.npy",
                   "LAZULI_JIT_SYMBOLS=1 sh -c 'echo $$ >pid; exec \"$0\" \"$@\"'"),
            0);
  const std::filesystem::path map =
      "/tmp/perf-" + std::to_string(std::stoi(folder.read("pid"))) + ".map";
  std::filesystem::copy(map, folder / "map");
  std::filesystem::remove(map);
  EXPECT_TRUE(has(folder.read("map"), " lazuli_add\n"));
}

TEST_F(Command, ASecondProcessTakesItsKernelsFromTheDisk) {
  const auto run = [&](const std::string& cache) {
    EXPECT_EQ(lazuli("run twice.lz --input x=x.npy", "LAZULI_CACHE_DIR=" + cache), 0);
    EXPECT_TRUE(has(out, "output_1 = 7."));
  };
  // A kernel that is compiled again replaces its file.
  const auto files = [&] {
    std::map<std::filesystem::path, ino_t> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "cache/kernels")) {
      struct stat status{};
      stat(entry.path().c_str(), &status);
      found[entry.path()] = status.st_ino;
    }
    return found;
  };
  run("cache");
  const auto first = files();
  ASSERT_FALSE(first.empty());
  run("cache");
  EXPECT_EQ(files(), first);
  std::filesystem::resize_file(first.begin()->first, 300);
  run("cache");
  EXPECT_GT(std::filesystem::file_size(first.begin()->first), 300U);
  run("/dev/null");
}

}  // namespace
}  // namespace lazuli::testing
