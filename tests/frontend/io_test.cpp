#include <sys/resource.h>

#include <csignal>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using namespace std::string_literals;

class Files : public ::testing::Test {
 protected:
  static std::string length(std::size_t value, std::size_t bytes) {
    return {reinterpret_cast<const char*>(&value), bytes};
  }

  NDArray npy(const std::string& header, const std::string& data, char version = 1) {
    return load_npy(folder.write("x.npy", "\x93NUMPY"s + version + '\0' +
                                              length(header.size(), version == 1 ? 2 : 4) + header +
                                              data));
  }
  std::map<std::string, NDArray> safetensors(const std::string& header, const std::string& data) {
    return load_safetensors(
        folder.write("x.safetensors", length(header.size(), 8) + header + data));
  }

  TemporaryFolder folder;
};

TEST_F(Files, EveryTypeAndOddShapeSurvives) {
  std::map<std::string, NDArray> all;
  for (const DType dtype : all_dtypes()) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 1, 3}}) {
      const NDArray x = (noise(1, shape) * 100).astype(dtype);
      all["\"é\"\n" + std::to_string(all.size())] = x;
      if (dtype == DType::BFloat16) continue;
      save_npy(folder / "x.npy", x);
      EXPECT_TRUE(matches(load_npy(folder / "x.npy"), x));
    }
  }
  save_safetensors(folder / "all", all);
  const auto loaded = load_safetensors(folder / "all");
  ASSERT_EQ(loaded.size(), all.size());
  for (const auto& [name, x] : all) EXPECT_TRUE(matches(loaded.at(name), x));
}

TEST_F(Files, NpyIsWrittenAsTheFormatSays) {
  save_npy(folder / "x.npy", array<std::int16_t>({1, 2}));
  EXPECT_EQ(folder.read("x.npy"),
            "\x93NUMPY\1\0v\0{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }"s +
                std::string(60, ' ') + "\n\1\0\2\0"s);
}

TEST_F(Files, OrdinaryNpyFilesLoadAsInNumPy) {
  EXPECT_TRUE(
      holds(npy("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }\n", "\1\4\2\5\3\6"),
            {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(
      npy("{'descr': '>f4', 'fortran_order': False, 'shape': (), }\n", "\x3f\xc0\0\0"s, 2), {1.5}));
  EXPECT_TRUE(
      holds(npy(R"({"shape":(2L,),"fortran_order":False,"descr":"|b1"})", "\0\7"s, 3), {0, 1}));
}

TEST_F(Files, BadNpyFilesNameTheCause) {
  const auto header = [](const std::string& type, const std::string& shape) {
    return "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}";
  };
  EXPECT_TRUE(
      fails_with([&] { load_npy(folder / "none"); }, {"none", "No such file", "io_test.cpp:"}));
  EXPECT_TRUE(fails_with([&] { load_npy(folder.path()); }, {"directory"}));
  EXPECT_TRUE(fails_with([&] { load_npy(folder.write("x", "")); }, {"not an .npy"}));
  EXPECT_TRUE(fails_with([&] { load_npy(folder.write("x", "PK\3\4....")); }, {".npz"}));
  EXPECT_TRUE(fails_with([&] { npy("{}", "", 4); }, {"version 4.0"}));
  EXPECT_TRUE(fails_with([&] { npy("{}", ""); }, {"lacks"}));
  EXPECT_TRUE(fails_with([&] { npy("{'descr", ""); }, {"damaged"}));
  EXPECT_TRUE(fails_with([&] { npy(header("'<c32'", "()"), ""); }, {"'<c32' is not supported"}));
  EXPECT_TRUE(fails_with([&] { npy(header("[('a', '<f4')]", "()"), ""); }, {"structured"}));
  EXPECT_TRUE(fails_with([&] { npy(header("'<f4'", "(1000000000000,)"), "1234"); }, {"cut short"}));
  EXPECT_TRUE(fails_with([&] { npy(header("'<f4'", "(-1,)"), ""); }, {"negative"}));
  EXPECT_TRUE(
      fails_with([&] { save_npy(folder / "x", ones({1}, DType::BFloat16)); }, {"no bfloat16"}));
}

TEST_F(Files, OrdinarySafetensorsFilesLoadAsSaved) {
  const auto loaded = safetensors(
      R"({"__metadata__":{"format":"pt"},"odd":{"dtype":"F32","shape":[1],"data_offsets":[1,5]},)"
      R"("byte":{"dtype":"U8","shape":[],"data_offsets":[0,1]},)"
      R"("half":{"dtype":"BF16","shape":[1],"data_offsets":[5,7]}}   )",
      "\7\0\0\xc0\x3f\x20\x40"s);
  EXPECT_EQ(loaded.size(), 3U);
  EXPECT_TRUE(holds(loaded.at("byte"), {7}));
  EXPECT_TRUE(holds(loaded.at("odd"), {1.5}));
  EXPECT_TRUE(matches(loaded.at("half"), full({1}, 2.5, DType::BFloat16)));
}

TEST_F(Files, BadSafetensorsFilesNameTheCause) {
  const auto entry = [](const std::string& name, const std::string& type, const std::string& shape,
                        const std::string& offsets) {
    return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" +
           offsets + "}";
  };
  const auto load = [&](const std::string& entries) { safetensors("{" + entries + "}", "1234"); };
  EXPECT_TRUE(fails_with([&] { load_safetensors(folder.write("x", "version https://")); },
                         {"not a safetensors"}));
  EXPECT_TRUE(fails_with([&] { load("1"); }, {"damaged"}));
  EXPECT_TRUE(fails_with([&] { load(R"("a":{})"); }, {"damaged", "dtype"}));
  EXPECT_TRUE(
      fails_with([&] { load("\"a\":" + std::string(100000, '[')); }, {"nested too deeply"}));
  EXPECT_TRUE(
      fails_with([&] { load(entry("a", "F8_E4M3", "[4]", "[0,4]")); }, {"\"a\"", "F8_E4M3"}));
  EXPECT_TRUE(fails_with([&] { load(entry("a", "U8", "[3]", "[0,4]")); }, {"do not fit"}));
  EXPECT_TRUE(fails_with([&] { load(entry("a", "U8", "[-4]", "[0,4]")); }, {"whole number"}));
  EXPECT_TRUE(fails_with([&] { load(entry("a", "U8", "[8]", "[0,8]")); }, {"cut short"}));
  EXPECT_TRUE(fails_with(
      [&] { load(entry("a", "U8", "[4]", "[0,4]") + "," + entry("b", "U8", "[2]", "[1,3]")); },
      {"overlaps"}));
  EXPECT_TRUE(fails_with(
      [&] { load(entry("a", "U8", "[2]", "[0,2]") + "," + entry("a", "U8", "[2]", "[2,4]")); },
      {"listed twice"}));
  EXPECT_TRUE(fails_with([&] { safetensors("[]", ""); }, {"no JSON object"}));
  EXPECT_TRUE(fails_with([&] { load(R"("a":1)"); }, {"damaged"}));
  EXPECT_TRUE(
      fails_with([&] { save_safetensors(folder / "x", {{"\xff", ones({1})}}); }, {"UTF-8"}));
}

TEST_F(Files, SavingOverAFileThatIsBeingReadGivesTheNewValues) {
  const auto path = folder / "x.npy";
  save_npy(path, arange(3));
  std::filesystem::create_symlink(path, folder / "link.npy");
  save_npy(folder / "link.npy", load_npy(path) + 1);
  EXPECT_TRUE(holds(load_npy(path), {1, 2, 3}));
}

TEST_F(Files, ASaveThatFailsLeavesTheOldFileAndNothingElse) {
  const auto path = folder / "x.npy";
  save_npy(path, arange(3));
  EXPECT_THROW(save_npy(path, take(load_npy(path), array({5}))), Error);

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1000, before.rlim_max};
  const NDArray large = evaluated(ones({100000}));
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto failed = fails_with([&] { save_npy(path, large); }, {"x.npy", "too large"});
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(failed);
  EXPECT_TRUE(holds(load_npy(path), {0, 1, 2}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

// The expected texts are what NumPy prints.
TEST(Printing, FollowsNumPy) {
  EXPECT_EQ(to_string(array({{1.0F, 2.5F}, {-3.0F, 40.25F}})), "[[ 1.    2.5 ]\n [-3.   40.25]]");
  EXPECT_EQ(to_string(reshape(arange(4), {2, 1, 2})), "[[[0 1]]\n\n [[2 3]]]");
  EXPECT_EQ(to_string(array({true, false})), "[ True False]");
  EXPECT_EQ(to_string(array({1.0 / 3, kNan, -kInf})), "[0.33333333        nan       -inf]");
  EXPECT_EQ(to_string(array({1e-5, 2.5, 1e100})), "[1.0e-005 2.5e+000 1.0e+100]");
  EXPECT_EQ(to_string(full({2}, 0.1, DType::Float16)), "[0.1 0.1]");
  EXPECT_EQ(to_string(array(3.0F)), "3.0");
  EXPECT_EQ(to_string(zeros({2, 0})), "[]");
  EXPECT_EQ(to_string(arange(2000)), "[   0    1    2 ... 1997 1998 1999]");
  EXPECT_EQ(to_string(arange(30)),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25 26 "
            "27 28 29]");
  EXPECT_TRUE(has(to_string(zeros({50, 50}, DType::Int8)), "0 0 0]\n ...\n [0 0 0 ..."));
}

}  // namespace
}  // namespace lazuli::testing
