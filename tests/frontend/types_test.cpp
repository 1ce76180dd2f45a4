#include <fstream>
#include <iterator>

#include "tests/support/testing.hpp"

namespace {
template <bool ListsAll>
struct Layer {
  lz::NDArray weight;
  float scale;
};
}  // namespace

template <>
struct lazuli::Members<Layer<true>> {
  static auto of(auto& layer) { return std::tie(layer.weight, layer.scale); }
};
template <>
struct lazuli::Members<Layer<false>> {
  static auto of(auto& layer) { return std::tie(layer.weight); }
};

namespace lazuli::testing {
namespace {

static_assert(!detail::kHasUnlistedMembers<Layer<true>> &&
              detail::kHasUnlistedMembers<Layer<false>>);

TEST(Members, ANumberAmongThemIsPartOfTheSignature) {
  const auto f = compile([](const Layer<true>& layer) { return layer.weight * layer.scale; });
  for (const float scale : {2.0F, 3.0F})
    EXPECT_TRUE(holds(f(Layer<true>{ones({1}), scale}), {scale}));
}

template <class T>
concept IsAxes = requires(NDArray x, T axes) { max(x, axes); };
static_assert(IsAxes<int> && IsAxes<std::size_t> && IsAxes<std::vector<int>>);
static_assert(!IsAxes<double> && !IsAxes<bool>);
static_assert(std::is_assignable_v<NDArray&, NDArray> && !std::is_assignable_v<NDArray, NDArray>);

TEST(Shapes, WorkLikeVectors) {
  Shape shape = std::vector<std::size_t>{1, 2, 3, 4, 5};
  shape.insert(shape.begin() + 1, 9);
  EXPECT_EQ(shape, (Longs{1, 9, 2, 3, 4, 5}));
  shape.pop_back();
  shape.erase(shape.begin());
  EXPECT_EQ(zeros(shape).shape(), (Shape{9, 2, 3, 4}));
  EXPECT_EQ(shape.front(), 9);
}

TEST(DTypes, KnowTheirLimitsAndWhatTheyCastTo) {
  using Limits = std::numeric_limits<double>;
  const FloatInfo wide = finfo(DType::Complex128), half = finfo(DType::Float16);
  EXPECT_EQ((Doubles{wide.eps, wide.max, wide.min, wide.smallest_normal}),
            (Doubles{Limits::epsilon(), Limits::max(), Limits::lowest(), Limits::min()}));
  EXPECT_EQ(wide.dtype, DType::Float64);
  EXPECT_EQ((Doubles{half.eps, half.max, half.smallest_normal}),
            (Doubles{0x1p-10, 65504, 0x1p-14}));
  EXPECT_EQ(finfo(DType::BFloat16).eps, 0x1p-7);
  EXPECT_EQ(iinfo(DType::Int8).min, -128);
  EXPECT_EQ(iinfo(DType::UInt64).max, UINT64_MAX);
  EXPECT_TRUE(fails_with([] { finfo(DType::Int8); }, {"finfo", "int8"}));
  EXPECT_TRUE(fails_with([] { iinfo(DType::Bool); }, {"iinfo", "bool"}));
  EXPECT_TRUE(can_cast(DType::UInt8, DType::Int16) && can_cast(DType::Float64, DType::Complex128));
  EXPECT_FALSE(can_cast(DType::Float64, DType::Complex64) || can_cast(DType::UInt64, DType::Int64));
}

TEST(DTypes, HaveMxnetsIdsAndNumPysNames) {
  const std::vector<std::string> names{"float32", "float64", "float16",  "uint8",     "int32",
                                       "int8",    "int64",   "bool",     "int16",     "uint16",
                                       "uint32",  "uint64",  "bfloat16", "complex64", "complex128"};
  ASSERT_EQ(all_dtypes().size(), names.size());
  for (int id = 0; id < std::ssize(names); ++id) {
    EXPECT_EQ(dtype_name(dtype_from_id(id)), names[id]);
    EXPECT_EQ(static_cast<int>(dtype_from_name(names[id])), id);
  }
  EXPECT_EQ(dtype_from_id(15), DType::Unknown);
  EXPECT_EQ(dtype_from_name("float"), DType::Unknown);
}

TEST(Promotion, TheHigherKindWinsAndThenNumPysRule) {
  EXPECT_EQ(promote_types(DType::Int64, DType::Float16), DType::Float16);
  EXPECT_EQ(promote_types(DType::Bool, DType::UInt8), DType::UInt8);
  EXPECT_EQ(promote_types(DType::UInt8, DType::Int8), DType::Int16);
  EXPECT_EQ(promote_types(DType::Int16, DType::UInt32), DType::Int64);
  EXPECT_EQ(promote_types(DType::Float16, DType::BFloat16), DType::Float32);
  EXPECT_THROW(promote_types(DType::Int8, DType::UInt64), Error);
}

TEST(Promotion, TheManualsTableIsTheCodes) {
  std::ifstream file("docs/numerics.md");
  const std::string manual(std::istreambuf_iterator<char>(file), {});
  const auto short_name = [](DType dtype) {
    std::string name(dtype_name(dtype));
    if (dtype == DType::Bool) return name;
    return name.substr(0, dtype == DType::BFloat16 ? 2 : 1) + std::to_string(8 * itemsize(dtype));
  };
  using enum DType;
  const std::vector order{Bool,  UInt8, UInt16,  UInt32,   UInt64,  Int8,   Int16,
                          Int32, Int64, Float16, BFloat16, Float32, Float64};
  for (const DType a : order) {
    std::string row = "| **" + short_name(a) + "** |";
    for (const DType b : order) {
      const bool is_refused = fails_with([&] { promote_types(a, b); }, {});
      row += " " + (is_refused ? "error" : short_name(promote_types(a, b))) + " |";
    }
    EXPECT_NE(manual.find(row), std::string::npos) << row;
  }
}

TEST(Promotion, NumbersAreWeakButArraysWithNoAxesAreNot) {
  const NDArray bytes = ones({1}, DType::UInt8);
  EXPECT_EQ((bytes + 1).dtype(), DType::UInt8);
  EXPECT_EQ((bytes + 1.0).dtype(), DType::Float32);
  EXPECT_EQ(((bytes > 0) + 1).dtype(), DType::Int64);
  EXPECT_EQ((bytes + array(1)).dtype(), DType::Int32);
  EXPECT_EQ(where(bytes, 1, 2.5).dtype(), DType::Float32);
  EXPECT_TRUE(holds(ones({1}, DType::Float16) * 2049.0, {2048}));
  EXPECT_EQ((zeros({}, DType::UInt64) + UINT64_MAX).item<std::uint64_t>(), UINT64_MAX);
}

}  // namespace
}  // namespace lazuli::testing
