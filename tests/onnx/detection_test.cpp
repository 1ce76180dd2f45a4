// The operators of detectors, in the cases that the standard's own tests leave out.
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-4, true};

onnx::Model roi_align(const std::string& attributes) {
  return onnx_model(
      "g (float[2, 1, 8, 8] x, float[n, 4] rois, int64[n] images) => (float[n, 1, 1, 2] y) "
      "{ y = RoiAlign<output_width = 2, " +
      attributes + ">(x, rois, images) }");
}

class OnnxDetection : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxDetection);

TEST_P(OnnxDetection, SuppressionFollowsTheScoresOfEachCall) {
  const onnx::Model model = onnx_model(R"(
    g (float[1, n, 4] boxes, float[1, 1, n] scores) => (int64[?, 3] y)
        <int64 most = {9}, float overlap = {0.5}, float least = {0.25}> {
      y = NonMaxSuppression(boxes, scores, most, overlap, least)
    })");
  const NDArray boxes = array<float>({0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6}, {1, 3, 4});
  const auto chosen = [&](const Floats& scores) {
    return model({boxes, array(scores, {1, 1, 3})})[0](Slice{}, 2);
  };
  EXPECT_TRUE(holds(chosen({0.5, 0.75, 1}), {2, 1}));
  EXPECT_TRUE(holds(chosen({0.5, 0.5, NAN}), {0}));
  EXPECT_EQ(chosen({0, 0, 0.25}).size(), 0);
  EXPECT_EQ(model({ones({1, 0, 4}), ones({1, 1, 0})})[0].shape(), (Shape{0, 3}));
  EXPECT_TRUE(fails_with([&] { model({boxes, ones({1, 1, 2})}); }, {"do not fit the scores"}));
}

// The mean of a linear image over a bin is its value at the bin's centre.
TEST_P(OnnxDetection, RegionsOfDifferentSizesEachGetTheirOwnSamples) {
  const NDArray x = reshape(arange(128, DType::Float32), {2, 1, 8, 8}),
                images = array(Longs{0, 1, 1});
  const NDArray rois = array<float>({1, 1, 7, 7, 2, 2, 4, 3, 20, 20, 24, 24}, {3, 4});
  const Doubles centres{30, 33, 82, 83, 0, 0};
  const onnx::Model adaptive = roi_align("sampling_ratio = 0"),
                    fixed = roi_align("sampling_ratio = 2");
  EXPECT_TRUE(holds(adaptive({x, rois, images})[0], centres, kRounding));
  const auto compiled = compile([&](const NDArray& r) { return fixed({x, r, images})[0]; });
  EXPECT_TRUE(holds(compiled(rois), centres, kRounding));
  EXPECT_EQ(adaptive({x, ones({0, 4}), array(Longs{})})[0].shape(), (Shape{0, 1, 1, 2}));
  EXPECT_TRUE(fails_with([&] { adaptive({x, rois * 1e6, images}); }, {"at most 1024 samples"}));
  EXPECT_TRUE(fails_with([&] { eval(fixed({x, rois, images + 1})); }, {"out of range"}));
}

TEST_P(OnnxDetection, WholeOffsetsMoveADeformableConvolution) {
  const NDArray x = noise(1, {2, 4, 6, 7}), w = noise(2, {6, 2, 2, 3});
  const onnx::Model model = onnx_model(R"(
    g (float[2, 4, 6, 7] x, float[2, ?, 3, 3] offsets) => (float[2, 6, 3, 3] y, float[2, 6, 3, 3] z)
        <int64[8] down = {0, 0, -1, 0, 0, 0, 1, 0}> {
      y = DeformConv<group = 2, offset_group = 2, strides = [2, 1], dilations = [1, 2]>(x, w, offsets)
      moved = Pad(x, down)
      z = Conv<group = 2, strides = [2, 1], dilations = [1, 2]>(moved, w)
    })",
                                       21, {{"w", w}});
  const NDArray offsets = tile(array<float>({1, 0}, {2, 1, 1}), {2, 12, 3, 3});
  const std::vector<NDArray> outputs = model({x, offsets});
  EXPECT_TRUE(matches(outputs[0], outputs[1], kRounding));
  EXPECT_TRUE(
      fails_with([&] { model({x, ones({2, 12, 3, 3})}); }, {"must have the shape (2,24,3,3)"}));
}

}  // namespace
}  // namespace lazuli::testing
