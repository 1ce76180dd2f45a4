// The `lazuli` command on ONNX files.
#include "tests/onnx/models.hpp"
#include "tests/tools/command.hpp"

namespace lazuli::testing {
namespace {

class OnnxCommand : public Command {
  void SetUp() override {
    Command::SetUp();
    (void)folder.write(
        "m.onnx",
        onnx_bytes("g (float[n] x, float[n] y) => (float[n] z) { s = Add(x, y)  z = Relu(s) }"));
  }
};

TEST_F(OnnxCommand, EveryCommandTakesAModel) {
  EXPECT_EQ(lazuli("run m.onnx --input x=x.npy --input y=x.npy"), 0);
  EXPECT_EQ(out, "output_0 = [2. 5.]\n");
  EXPECT_EQ(lazuli("explain m.onnx --dim n=7"), 0);
  EXPECT_TRUE(has(out, "float32[7]  # m.onnx:2"));
  EXPECT_EQ(lazuli("check m.onnx"), 0);
  EXPECT_TRUE(has(out, "ok: "));
  EXPECT_EQ(lazuli("bench m.onnx --json --seconds 0"), 0);
  EXPECT_TRUE(has(out, "\"kernels\": 1,"));
  EXPECT_EQ(lazuli("dump m.onnx --input x=x.npy -o m.lz"), 0);
  EXPECT_EQ(lazuli("run m.lz --input x=x.npy --input y=x.npy"), 0);
  EXPECT_EQ(out, "output_0 = [2. 5.]\n");
}

TEST_F(OnnxCommand, BenchAndExplainTakeARangeOfSizes) {
  EXPECT_EQ(lazuli("bench m.onnx --dim n=2:40 --json --seconds 0"), 0);
  EXPECT_TRUE(has(out, "\"sizes\": 39,"));
  EXPECT_TRUE(has(out, "\"plans\": 1,"));
  EXPECT_TRUE(has(out, "\"p99_us\""));
  EXPECT_EQ(lazuli("explain m.onnx --dim n=1:40 --no-run"), 0);
  EXPECT_TRUE(has(out, "serves: 2 to 40 on axis 0 of %x"));
  expect_refused("check m.onnx --dim n=1:4", 2, {"only bench, explain and tune"});
  expect_refused("bench m.onnx --dim n=4:1", 2, {"1 to 100000 sizes"});
  expect_refused("bench m.onnx --dim n=1:4 --dim m=1:5", 2, {"one length"});
}

TEST_F(OnnxCommand, BadInputIsRefusedWithItsCause) {
  expect_refused("run m.onnx --input x=x.npy", 1, {"\"y\" is missing", "y: float32 of shape (n,)"});
  expect_refused("dump m.onnx --dim m=2", 1, {"no dimension \"m\""});
  expect_refused("dump m.onnx --dim n=many", 2, {"--dim"});
  expect_refused("check m.onnx --dim n=3 --input x=x.npy", 1, {"(2,) and (3,)", "m.onnx:1"});
  (void)folder.write("bad.onnx", "lazuli 1");
  expect_refused("check bad.onnx", 1, {"bad.onnx", "no ONNX model"});
}

TEST_F(OnnxCommand, ASeedRepeatsARun) {
  (void)folder.write("r.onnx",
                     onnx_bytes("g (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }"));
  const auto printed = [&](const std::string& arguments) {
    EXPECT_EQ(lazuli("run " + arguments + " --input x=x.npy"), 0);
    return out;
  };
  EXPECT_NE(printed("r.onnx"), printed("r.onnx"));
  EXPECT_NE(printed("r.onnx --seed 4"), printed("r.onnx --seed -4"));
  EXPECT_EQ(printed("r.onnx --seed 4"), printed("r.onnx --seed 4"));
  EXPECT_EQ(lazuli("check r.onnx --seed 4"), 0);
  EXPECT_EQ(lazuli("bench r.onnx --seconds 0"), 0);
  EXPECT_EQ(lazuli("dump r.onnx --input x=x.npy -o r.lz"), 0);
  save_npy(folder / "seed.npy", array(std::int64_t{4}));
  EXPECT_EQ(printed("r.lz --input seed=seed.npy"), printed("r.onnx --seed 4"));
  expect_refused("run r.lz --seed 4", 1, {"--seed is for ONNX models"});
  expect_refused("run r.onnx --seed many", 2, {"--seed"});
}

TEST_F(OnnxCommand, RunReplacesAWeightThatIsListedAsAnInput) {
  (void)folder.write("w.onnx",
                     onnx_bytes("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", 21,
                                {{"w", zeros({2})}}));
  EXPECT_EQ(lazuli("run w.onnx --input x=x.npy --input w=x.npy"), 0);
  EXPECT_EQ(out, "output_0 = [2. 5.]\n");
  expect_refused("check w.onnx --input w=x.npy", 1, {"only `lazuli run` can replace a weight"});
}

TEST_F(OnnxCommand, ChannelsLastLeavesAConvolutionOneKernel) {
  (void)folder.write(
      "c.onnx", onnx_bytes("g (float[1, 8, 6, 6] x) => (float[1, 8, 4, 4] y) { y = Conv(x, w) }",
                           21, {{"w", noise(1, {8, 8, 3, 3})}}));
  EXPECT_EQ(lazuli("bench c.onnx --json --seconds 0 --product-backend onednn"), 0);
  EXPECT_TRUE(has(out, "\"kernels\": 3,"));
  EXPECT_EQ(lazuli("bench c.onnx --json --seconds 0 --channels-last"), 0);
  EXPECT_TRUE(has(out, "\"kernels\": 1,"));
}

}  // namespace
}  // namespace lazuli::testing
