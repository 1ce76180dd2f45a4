// IR text: what it accepts, what it prints, and how it points at a mistake.
#include <fstream>
#include <iterator>
#include <locale>
#include <random>

#include "ir/op.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

std::string file_text(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

::testing::AssertionResult refuses(const std::string& lines,
                                   std::initializer_list<std::string> parts) {
  return fails_with(
      [&] { Graph::parse("lazuli 1\n%x = input : float32[2,3]\n" + lines + "\nreturn %x\n"); },
      parts);
}

TEST(IrText, HandWrittenTextMayLeaveOutTypesAndNameItsValues) {
  const Graph graph = Graph::parse(R"(lazuli 1
    %x = input : float32[2,3]
    %t = tensor [[1, 2, 3], [4, 5, +6e0]] : float32[2,3]
    %big = lt 2.5, %t
    %picked = where %big, %x, -1
    %rows = sum %picked axes=[-1]
    %last = gather %rows, -1 axes=[0]
    return %rows, %last)");
  const std::vector<NDArray> outputs = graph({ones({2, 3})});
  EXPECT_TRUE(holds(outputs[0], {-1, 3}));
  EXPECT_TRUE(holds(outputs[1], {3}));
  EXPECT_TRUE(has(graph.text(),
                  "%5 = where %3, %x, %4 : float32[2,3]\n%6 = sum %5 axes=[1] : float32[2]\n"));
}

TEST(IrText, CommentsBlankLinesLineEndingsAndAByteOrderMarkChangeNothing) {
  const std::string clean =
      Graph::parse("lazuli 1\n%x = input : int8\n%y = neg %x\nreturn %y\n").text();
  EXPECT_EQ(
      Graph::parse(
          "\xEF\xBB\xBFlazuli 1 \r\n\r\n# é\r\n\t%x=input:int8[] # x\r\n%y = neg  %x\r\nreturn %y")
          .text(),
      clean);
  EXPECT_EQ(
      Graph::parse("# Title\rlazuli 1\r%\"x\" = input : int8\r%y = neg %x\rreturn %y\r\r#").text(),
      clean);
}

TEST(IrText, EveryFloatKeepsItsBitsInAnyLocale) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before =
      std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  std::mt19937_64 random(1);
  for (const DType dtype : all_dtypes()) {
    for (int round = 0; round < 40; ++round) {
      std::vector<std::uint64_t> bits(64);
      for (std::uint64_t& word : bits)
        word = round == 0 ? random() | 0x7FF07F807FF07F80 : random() >> round % 3 * 12;
      const NDArray x =
          from_bytes(std::as_bytes(std::span(bits)).first(64 * itemsize(dtype)), {64}, dtype);
      ASSERT_EQ(Graph::parse(Graph::of({x}).text())()[0].to_bytes(), x.to_bytes()) << dtype;
    }
  }
  EXPECT_TRUE(has(Graph::of({of(DType::Float32, {1234.5, -0.0, kInf, kNan, 1e-45})}).text(),
                  "[1234.5, -0, inf, nan, 1e-45]"));
  std::locale::global(before);
}

TEST(IrText, AnyNameSurvives) {
  for (const std::string name : {"0", "a b", "é\"\\\n\x7f", "x # y", "return", "t0"}) {
    const NDArray x = placeholder(name, {1});
    const Graph parsed = Graph::parse(Graph({x}, {x + array({1.0F})}).text());
    EXPECT_EQ(parsed.node(parsed.inputs()[0]).name, name);
    EXPECT_TRUE(holds(parsed({ones({1})})[0], {2}));
  }
}

TEST(IrText, AnErrorHasTheFileLineColumnAndACaret) {
  const TemporaryFolder folder;
  const auto path = folder.write(
      "bad.lz", "lazuli 1\r\n\r\n%\"é\" = input : float32[2]\r\n%y = add %\"é\", %z\r\n");
  EXPECT_TRUE(
      fails_with([&] { Graph::load(path); }, {"bad.lz:4:16: no line above defines this value\n  %y "
                                              "= add %\"é\", %z\n                 ^"}));
}

TEST(IrText, AnErrorNamesTheCauseAndTheChoices) {
  EXPECT_TRUE(fails_with([] { Graph::parse(""); }, {":1:1:", "lazuli 1"}));
  EXPECT_TRUE(fails_with([] { Graph::parse("lazuli 2\n"); }, {"version 2", "reads version 1"}));
  EXPECT_TRUE(fails_with([] { Graph::parse(std::string("\xFF\xFEl\0a\0", 6)); }, {"UTF-16"}));
  EXPECT_TRUE(
      fails_with([] { Graph::parse("lazuli 1\n%x = input : bool\n"); }, {"without a return"}));
  EXPECT_TRUE(refuses("%y = exq %x", {"3:6", "unknown op", "exp, exp2"}));
  EXPECT_TRUE(refuses("%y = neg %x : f32", {"unknown type", "float32, float64"}));
  EXPECT_TRUE(refuses("%x = neg %x", {"defined twice"}));
  EXPECT_TRUE(refuses("%y = neg x", {"starts with %"}));
  EXPECT_TRUE(refuses("%y = add %x %x", {"commas"}));
  EXPECT_TRUE(refuses("%y = add %x", {"takes 2 operands"}));
  EXPECT_TRUE(refuses("%y = neg %x : float32[3,2]", {"which give (2,3)"}));
  EXPECT_TRUE(refuses("%y = matmul %x, %x", {"do not fit: (2,3) (2,3)"}));
  EXPECT_TRUE(refuses("%y = sum %x", {"axes=["}));
  EXPECT_TRUE(refuses("%y = sum %x axes=[2]", {"do not fit an operand of shape (2,3)"}));
  EXPECT_TRUE(refuses("%y = reshape %x", {"a type"}));
  EXPECT_TRUE(refuses("%y = slice %x start=[0,2] : float32[2,2]", {"slice"}));
  EXPECT_TRUE(refuses("%y = add 1, 2", {"nothing gives this number a type"}));
  EXPECT_TRUE(refuses("%y = constant 300 : uint8", {"does not fit uint8"}));
  EXPECT_TRUE(refuses("%y = constant 1e5 : float16", {"does not fit float16"}));
  EXPECT_TRUE(refuses("%y = constant 1,5 : float32", {"expected ':'"}));
  EXPECT_TRUE(refuses("%y = tensor [1, 2] : int8[3]", {"takes 3 elements, not 2"}));
  EXPECT_TRUE(refuses("%y = tensor : int8[300]", {"Graph::tensors()"}));
  EXPECT_TRUE(refuses("%y = input : int8[-1]", {"negative"}));
  EXPECT_TRUE(refuses("%y = neg %x why=because", {"unknown reason", "output"}));
  EXPECT_TRUE(refuses("%y = neg %x kernel=2000000000", {"out of range"}));
  EXPECT_TRUE(refuses("%\"y = neg %x", {"closing quote"}));
  EXPECT_TRUE(refuses("return %x", {"nothing may follow"}));
}

TEST(IrText, AnErrorNamesACharacterThatCannotBeSeen) {
  EXPECT_TRUE(refuses("%y\u00A0= neg %x", {"3:3: a non-breaking space (U+00A0)", "plain space"}));
  EXPECT_TRUE(refuses("\u00A0", {"3:1: a non-breaking space"}));
  EXPECT_TRUE(refuses("%y = neg %x\u200B", {"3:12: a zero-width space (U+200B)", "delete it"}));
  EXPECT_TRUE(refuses("\uFEFF%y = neg %x", {"3:1: a byte-order mark (U+FEFF)"}));
  EXPECT_TRUE(refuses("%y = ex\u00ADp %x", {"3:8: a soft hyphen (U+00AD)"}));
  EXPECT_TRUE(refuses("%y = neg %x\U000E0041", {"an invisible tag", "U+E0041"}));
  EXPECT_TRUE(refuses("%y =\f neg %x", {"a form feed (U+000C)"}));
  EXPECT_TRUE(refuses("%y\xA0= neg %x", {"the byte 0xA0", "non-breaking space", "UTF-8"}));
  EXPECT_TRUE(refuses("%y = neg %x\xE2\x80", {"the byte 0xE2"}));
  EXPECT_TRUE(refuses("%y = neg %\"x\u200B\"", {"no line above", "has a zero-width space"}));
}

TEST(IrText, AnErrorNamesACharacterThatPassesForAnother) {
  EXPECT_TRUE(refuses("%\u201Cy\u201D = neg %x", {"3:2: a curly quote (U+201C)", "straight"}));
  EXPECT_TRUE(refuses("%\"y\u201D = neg %x", {"no closing quote", "a curly quote (U+201D)"}));
  EXPECT_TRUE(refuses("%y = add %x, \u22121", {"a typographic minus sign (U+2212)"}));
  EXPECT_TRUE(refuses("%y = add %x, 1e\u20133", {"3:16: an en dash (U+2013)"}));
  EXPECT_TRUE(refuses("%y = neg %\u0445", {"a Cyrillic letter (U+0445)"}));
  EXPECT_TRUE(refuses("%y = add %x\uFF0C%x", {"a full-width character (U+FF0C)"}));
  EXPECT_TRUE(refuses("%é = neg %x", {"U+00E9", "double quotes"}));
}

TEST(IrText, CommentsAndQuotedNamesMayHaveAnyCharacter) {
  const Graph graph = Graph::parse(
      "lazuli 1 # \u00A0\n%\"\\\"\u200B\" = constant 2 : int32\nreturn %\"\\\"\u200B\"\n");
  EXPECT_TRUE(holds(graph()[0], {2}));
  EXPECT_TRUE(refuses("%\"\\\"é\" = exq %x # \u00A0", {"unknown op"}));
}

// Whatever is left of a damaged file is either refused, or a graph that the passes accept.
TEST(IrText, DamageNeverCrashes) {
  const std::string whole = file_text("examples/layer.lz");
  std::mt19937 random(1);
  int accepted = 0;
  for (const std::string& original : {whole, Graph::parse(whole).after("all").text()}) {
    for (int round = 0; round < 3000; ++round) {
      std::string text = original;
      const std::size_t place = random() % text.size();
      text.replace(place, random() % 6, original.substr(random() % original.size(), random() % 6));
      try {
        const Graph graph = Graph::parse(text);
        EXPECT_FALSE((graph.dot() + graph.after("all").text()).empty());
        ++accepted;
      } catch (const Error& error) {
        ASSERT_TRUE(has(error.what(), "<text>:")) << text;
      }
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(IrText, TheManualsOpTableIsTheCodes) {
  const std::array types{"any",
                         "not bool",
                         "float",
                         "integer",
                         "integer or bool",
                         "uint64",
                         "float32, float64, int64 or uint64",
                         "any, to any",
                         "any, to bool",
                         "bool, then any",
                         "any, then int64",
                         "4 or 8 bytes, with int64 second",
                         "any, to int64",
                         "float32 or float64, to complex",
                         "complex, to float",
                         "float32, float64, int64 or uint64, then int64",
                         "see below"};
  const std::array attributes{"",
                              "",
                              "a number",
                              "`axes`",
                              "`start`, `step`",
                              "`axes`, `step`, `dilation`",
                              "`step`, `dilation`, `before`, `after`",
                              "`root`",
                              "`parts`",
                              "`states`, `slices`, `reversed`, `limit`",
                              "`index`",
                              "`pairs`",
                              "`axes`, `odd`, `pairs`",
                              "`upper`, `unit`, `pairs`",
                              "`vectors`, `complete`, `pairs`"};
  const std::string manual = file_text("docs/ir.md");
  int rows = 0;
  for (const ir::OpInfo& op : ir::op_table) {
    if (op.op == ir::Op::Scalar) continue;
    const std::string row =
        cat("| `", op.name, "` | ", op.arity == ir::kVariadic ? "n" : cat(op.arity), " | ",
            types.at(static_cast<int>(op.types)), " | ",
            attributes.at(static_cast<int>(op.attributes)), " |");
    EXPECT_NE(manual.find(row), std::string::npos) << row;
    ++rows;
  }
  EXPECT_EQ(count(manual.substr(manual.find("\n## Ops")), "\n| `"), rows + 1);  // And `tensor`.
}

}  // namespace
}  // namespace lazuli::testing
