// `Resize`, where the standard's reference disagrees with PyTorch and ONNX Runtime.
#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-5, 1e-5, true};

class OnnxResize : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxResize);

NDArray scaled(const NDArray& x, const Floats& scales, const std::string& mode,
               const std::string& coordinates, const std::string& more = "", int opset = 19) {
  return onnx_model(
      cat("g (float[] x) => (y) { y = Resize<mode = \"", mode,
          "\", coordinate_transformation_mode = \"", coordinates, '"', more, ">(x, , s) }"),
      opset, {{"s", array(scales)}})({x})[0];
}

TEST_P(OnnxResize, AlignedCornersMeetWhateverTheScale) {
  const NDArray ramp = arange(5, DType::Float32);
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    EXPECT_TRUE(holds(scaled(ramp, {0.3F}, mode, "align_corners"), {0}, kRounding)) << mode;
    EXPECT_TRUE(holds(scaled(ramp, {0.5F}, mode, "align_corners"), {0, 4}, kRounding)) << mode;
    EXPECT_TRUE(holds(scaled(ramp, {0.7F}, mode, "align_corners"), {0, 2, 4}, kRounding)) << mode;
  }
  EXPECT_TRUE(holds(scaled(ramp, {1.9F}, "linear", "align_corners"),
                    {0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4}, kRounding));
  const NDArray image = noise(1, {5, 7});
  EXPECT_TRUE(matches(
      scaled(image, {1.5F, 0.6F}, "cubic", "align_corners"),
      resize(image, {7, 4}, {.method = Interpolation::Cubic, .align_corners = true}), kRounding));
}

TEST_P(OnnxResize, AScaleThatChangesNoSizeChangesNothing) {
  const NDArray image = noise(1, {4, 7});
  EXPECT_TRUE(matches(scaled(image, {1.1F, 1.1F}, "linear", "half_pixel"), image));
  EXPECT_TRUE(matches(
      scaled(image, {1.1F, 1.1F}, "nearest", "asymmetric", ", nearest_mode = \"floor\""), image));
  EXPECT_TRUE(matches(scaled(image, {1.1F, 0.5F}, "cubic", "half_pixel", ", antialias = 1"),
                      scaled(image, {1, 0.5F}, "cubic", "half_pixel", ", antialias = 1")));
}

TEST_P(OnnxResize, AnAxisOfScaleOneIsNotShiftedByHalfAPixel) {
  const NDArray channels = array({1.0F, 2.0F}, {2, 1});
  EXPECT_TRUE(holds(scaled(channels, {1, 2}, "nearest", "tf_half_pixel_for_nn",
                           ", nearest_mode = \"round_prefer_ceil\"", 13),
                    {1, 1, 2, 2}));
}

// 49 times the double nearest to 1/49 is less than 1.
TEST_P(OnnxResize, TheLastCornerTakesNothingFromItsNeighbour) {
  EXPECT_TRUE(holds(resize(of(DType::Float64, {kInf, 3}), {50}, {.align_corners = true})(-1), {3}));
}

}  // namespace
}  // namespace lazuli::testing
