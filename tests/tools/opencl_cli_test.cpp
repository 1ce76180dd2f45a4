// The `lazuli` command on OpenCL, and what only a new process shows: drivers and the disk cache.
#include <nlohmann/json.hpp>

#include "tests/tools/command.hpp"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;

class OpenClCommand : public Command {
 protected:
  // Runs a graph with a cache of the test's own, and returns the entry that it leaves there.
  fs::path run_cached() {
    EXPECT_EQ(lazuli("run twice.lz --input x=x.npy --device opencl", "LAZULI_CACHE_DIR=cache"), 0)
        << err;
    EXPECT_EQ(out, "output_0 = [2. 5.]\noutput_1 = 7.0\n");
    const std::vector<fs::path> entries(fs::directory_iterator(folder / "cache/kernels"), {});
    EXPECT_EQ(entries.size(), 1U);
    return entries.at(0);
  }
};

TEST_F(OpenClCommand, DumpsChecksAndTimesKernels) {
  EXPECT_EQ(lazuli("dump layer.lz --format opencl"), 0);
  EXPECT_EQ(count(out, "kernel void"), 2);
  EXPECT_TRUE(has(out, "tanh("));
  EXPECT_EQ(lazuli("dump layer.lz --output-dir stages", "LAZULI_DEVICE=opencl"), 0);
  EXPECT_TRUE(has(folder.read("stages/kernel1.cl"), "exp("));
  EXPECT_EQ(lazuli("check layer.lz --device opencl:0"), 0);
  EXPECT_EQ(out, "ok: the passes and 2 kernels agree with the reference\n");
  EXPECT_EQ(lazuli("bench layer.lz --json --seconds 0 --device opencl"), 0);
  EXPECT_GT(nlohmann::json::parse(out)["kernels_us"], 0);
  expect_refused("check layer.lz --device opencl:999", 1, {"no device opencl:999"});
}

TEST_F(OpenClCommand, TuningIsKeptForLaterProcesses) {
  const std::string own = "LAZULI_CACHE_DIR=cache";
  ASSERT_EQ(lazuli("tune layer.lz", own), 0) << err;
  EXPECT_TRUE(has(out, "[1/1] matmul "));
  const std::size_t start = out.find("\n    ") + 5;
  const std::string winner = out.substr(start, out.find(':', start) - start);
  EXPECT_EQ(lazuli("dump layer.lz --format opencl", own), 0);
  EXPECT_TRUE(has(out, '(' + winner + ')'));
  EXPECT_EQ(lazuli("tune twice.lz", own), 0);
  EXPECT_TRUE(has(out, "nothing to tune"));
  EXPECT_EQ(lazuli("tune layer.lz --device cpu", own), 1);
  EXPECT_TRUE(has(err, "it is for OpenCL"));
  EXPECT_EQ(lazuli("tune layer.lz", "LAZULI_CACHE_DIR=layer.lz/cache"), 1);
  EXPECT_TRUE(has(err, "cannot keep the results"));
}

TEST_F(OpenClCommand, WithNoPlatformOnlyOpenClIsRefused) {
  fs::create_directory(folder / "none");
  const std::string no_platform = "OCL_ICD_VENDORS=none";
  EXPECT_EQ(lazuli("run twice.lz --input x=x.npy --device opencl", no_platform), 1);
  EXPECT_EQ(out, "");
  EXPECT_TRUE(has(err, "Install the driver"));
  EXPECT_EQ(lazuli("run twice.lz --input x=x.npy", no_platform), 0);
  EXPECT_TRUE(has(out, "output_1 = 7.0"));
  EXPECT_EQ(lazuli("devices", no_platform), 0);
  EXPECT_EQ(count(out, "opencl"), 0);
}

TEST_F(OpenClCommand, ASecondProcessReusesAWholeBinaryAndReplacesADamagedOne) {
  const fs::path entry = run_cached();
  // A new binary takes the entry's name, and so leaves this link behind.
  fs::create_hard_link(entry, folder / "first");
  EXPECT_TRUE(fs::equivalent(run_cached(), folder / "first"));
  fs::resize_file(entry, fs::file_size(entry) - 100);
  EXPECT_FALSE(fs::equivalent(run_cached(), folder / "first"));
}

}  // namespace
}  // namespace lazuli::testing
