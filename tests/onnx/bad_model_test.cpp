// Models that must be refused, and external data.
#include <sys/stat.h>

#include "frontend/onnx/proto.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr const char* kScaled = "g (float[2] x) => (float[2] y) { y = Mul(x, w) }";

class OnnxFile : public ::testing::Test {
 protected:
  // kScaled, after a change to its message.
  template <class Change>
  onnx::Model load_changed(Change change) {
    onnx::proto::ModelProto model;
    EXPECT_TRUE(model.ParseFromString(bytes));
    change(model, *model.mutable_graph()->mutable_initializer(0));
    std::filesystem::create_directories(folder / "in");
    return onnx::load(folder.write("in/m.onnx", model.SerializeAsString()));
  }

  onnx::Model load_external(const std::map<std::string, std::string>& keys,
                            const std::string& data = "sub/w.bin") {
    return load_changed([&](auto& /*model*/, onnx::proto::TensorProto& tensor) {
      std::filesystem::create_directories(folder / "in/sub");
      (void)folder.write("in/" + data, "skip" + tensor.raw_data());
      (void)folder.write("secret.bin", tensor.raw_data());
      tensor.clear_raw_data();
      tensor.set_data_location(onnx::proto::TensorProto::EXTERNAL);
      for (const auto& [key, value] : keys) {
        auto& entry = *tensor.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
    });
  }

  const TemporaryFolder folder;
  const std::string bytes = onnx_bytes(kScaled, 21, {{"w", array({2.0F, 3.0F})}});
};

TEST_F(OnnxFile, ExternalDataIsFoundBesideTheModel) {
  EXPECT_TRUE(
      holds(load_external({{"location", "sub/w.bin"}, {"offset", "4"}})({ones({2})})[0], {2, 3}));
}

TEST_F(OnnxFile, ExternalDataOutsideItsFolderIsRefused) {
  const auto at = [&](const std::string& location) {
    return [this, location] { load_external({{"location", location}}); };
  };
  EXPECT_TRUE(fails_with(at("../secret.bin"), {"m.onnx", "../secret.bin", "outside"}));
  EXPECT_TRUE(fails_with(at("sub/../../secret.bin"), {"outside"}));
  EXPECT_TRUE(fails_with(at(folder / "secret.bin"), {"absolute path"}));
  std::filesystem::create_symlink(folder / "secret.bin", folder / "in/link.bin");
  EXPECT_TRUE(fails_with(at("link.bin"), {"symbolic link"}));
  std::filesystem::create_directory_symlink(folder.path(), folder / "in/up");
  EXPECT_TRUE(fails_with(at("up/secret.bin"), {"outside"}));
  EXPECT_TRUE(fails_with(at("gone/../link.bin"), {"gone/../link.bin", "No such file"}));
}

TEST_F(OnnxFile, ExternalDataMayBeLinkedWithinItsFolder) {
  load_external({{"location", "sub/w.bin"}});
  std::filesystem::create_symlink("sub/w.bin", folder / "in/soft..bin");
  std::filesystem::create_hard_link(folder.write("w.bin", folder.read("in/sub/w.bin")),
                                    folder / "in/hard.bin");
  std::filesystem::create_directory_symlink("in", folder / "alias");
  for (const char* location : {"soft..bin", "hard.bin", "./sub/../sub/w.bin"}) {
    load_external({{"location", location}, {"offset", "4"}});
    for (const char* path : {"in/m.onnx", "alias/m.onnx"})
      EXPECT_TRUE(holds(onnx::load(folder / path)({ones({2})})[0], {2, 3})) << location;
  }
}

TEST_F(OnnxFile, AHuggingFaceCacheLinksTheModelAndItsDataToBlobs) {
  load_external({{"location", "m.data"}, {"offset", "4"}, {"length", "8"}}, "m.data");
  const std::filesystem::path snapshot = folder / "snapshots/main/onnx";
  std::filesystem::create_directories(snapshot);
  std::filesystem::rename(folder / "in", folder / "blobs");
  std::filesystem::rename(folder / "blobs/m.data", folder / "blobs/9f");
  std::filesystem::create_symlink("../../../blobs/m.onnx", snapshot / "m.onnx");
  std::filesystem::create_symlink("../../../blobs/9f", snapshot / "m.data");
  EXPECT_TRUE(holds(onnx::load(snapshot / "m.onnx")({ones({2})})[0], {2, 3}));

  // A neighbour whose name only starts as the folder's does is outside it.
  std::filesystem::rename(folder / "blobs/9f", folder / "blobs2");
  std::filesystem::create_symlink("../blobs2", folder / "blobs/9f");
  EXPECT_TRUE(fails_with([&] { onnx::load(snapshot / "m.onnx"); }, {"m.data", "outside"}));
}

TEST_F(OnnxFile, ALinkToAModelFindsTheDataBesideTheRealOne) {
  load_external({{"location", "sub/w.bin"}, {"offset", "4"}});
  std::filesystem::create_directory(folder / "links");
  std::filesystem::create_symlink("../in/m.onnx", folder / "links/latest.onnx");
  EXPECT_TRUE(holds(onnx::load(folder / "links/latest.onnx")({ones({2})})[0], {2, 3}));
}

TEST_F(OnnxFile, ExternalDataMustBeAPlainFile) {
  EXPECT_TRUE(fails_with([&] { load_external({{"location", "sub"}}); }, {"not a plain file"}));
  ASSERT_EQ(mkfifo((folder / "in/pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails_with([&] { load_external({{"location", "pipe"}}); }, {"not a plain file"}));
}

TEST_F(OnnxFile, ExternalDataThatIsMissingOrShortIsRefused) {
  EXPECT_TRUE(fails_with([&] { load_external({{"location", "gone.bin"}}); }, {"gone.bin"}));
  const auto with = [&](const std::string& key, const std::string& value) {
    return [this, key, value] { load_external({{"location", "sub/w.bin"}, {key, value}}); };
  };
  EXPECT_TRUE(fails_with(with("offset", "8"), {"cut short", "\"w\""}));
  EXPECT_TRUE(fails_with(with("offset", "-1"), {"offset \"-1\""}));
  EXPECT_TRUE(fails_with(with("length", "4"), {"takes 8 bytes, not 4"}));
}

TEST_F(OnnxFile, EveryTruncationIsRefused) {
  // The last bytes only name a domain that the model does not use.
  for (std::size_t size = 0; size < bytes.size() - 11; ++size)
    EXPECT_TRUE(fails_with([&] { onnx::load(folder.write("cut.onnx", bytes.substr(0, size))); },
                           {"cut.onnx"}))
        << size;
  EXPECT_TRUE(fails_with([&] { onnx::load(folder / "none.onnx"); }, {"none.onnx", "No such file"}));
  EXPECT_TRUE(fails_with([&] { onnx::load(folder.write("lfs.onnx", "version https://git-lfs\n")); },
                         {"no ONNX model"}));
}

TEST_F(OnnxFile, LargeWeightsAreReadFromTheirPlaceInTheFile) {
  const NDArray v = noise(1, {1500}), w = noise(2, {1500});
  for (const int opset : {6, 21}) {
    const std::string whole =
        onnx_bytes("g (float[1500] x) => (float[1500] y) { t = Mul(x, v) y = Sub(t, w) }", opset,
                   {{"v", v}, {"w", w}});
    EXPECT_TRUE(matches(onnx::load(folder.write("m.onnx", whole))({w})[0], w * v - w)) << opset;
    for (std::size_t size = 100; size < whole.size() - 20; size += 997) {
      EXPECT_TRUE(fails_with([&] { onnx::load(folder.write("cut.onnx", whole.substr(0, size))); },
                             {"cut short"}))
          << size;
    }
  }
  const auto lengthen = [](auto& /*model*/, auto& tensor) {
    tensor.mutable_raw_data()->resize(8000);
  };
  EXPECT_TRUE(fails_with([&] { load_changed(lengthen); }, {"takes 8 bytes, not 8000"}));
}

TEST_F(OnnxFile, DamageIsRefusedWithItsCause) {
  const auto refused = [&](auto change, const std::string& cause) {
    return fails_with([&] { load_changed(change); }, {"m.onnx", cause});
  };
  EXPECT_TRUE(refused([](auto&, auto& w) { w.set_dims(0, std::int64_t{1} << 40); }, "w"));
  EXPECT_TRUE(
      refused([](auto&, auto& w) { w.set_dims(0, 1); }, "takes 4 bytes, and the file has 8"));
  EXPECT_TRUE(refused([](auto&, auto& w) { w.set_name("v"); }, "topologically sorted"));
  EXPECT_TRUE(
      refused([](auto& m, auto&) { m.mutable_opset_import(0)->set_version(99); }, "opset 99"));
  EXPECT_TRUE(refused([](auto& m, auto&) { m.set_ir_version(99); }, "IR version is 99"));
}

TEST_F(OnnxFile, InputsAndOutputsNeedNoDeclaredShape) {
  const onnx::Model model = load_changed([](auto& m, auto&) {
    m.mutable_graph()->mutable_input(0)->mutable_type()->mutable_tensor_type()->clear_shape();
    m.mutable_graph()->mutable_output(0)->mutable_type()->mutable_tensor_type()->clear_shape();
  });
  EXPECT_TRUE(holds(model({ones({2, 2})})[0], {2, 3, 2, 3}));
}

TEST(BadOnnx, OneErrorListsAllThatIsUnsupported) {
  EXPECT_TRUE(fails_with(
      [] {
        onnx_model(R"(g (float[2, 2] x, string[1] words) => (float y) {
          [first] a = StringSplit(x)
          [second] b = StringSplit(x)
          [own] c = local.Magic(x)
          [odd] d = Relu<leak = 1>(x)
          y = NoSuchOp(x)
        })");
      },
      {R"(the operator StringSplit: "first", "second")", "the operator local.Magic: \"own\"",
       "the operator NoSuchOp: node 5", "the attribute leak of Relu: \"odd\"",
       "the element type STRING: \"words\""}));
}

TEST(BadOnnx, AnAttributeThatIsNotImplementedIsRefused) {
  const auto resize = [] {
    onnx_model(
        R"(g (float[2] x) => (float[4] y) <float[1] s = {2}> { [up] y = Resize<mode = "lanczos">(x, , s) })")(
        {ones({2})});
  };
  EXPECT_TRUE(fails_with(resize, {"Resize \"up\"", "\"lanczos\" is not supported", "test.onnx:1"}));
  const auto recur = [] {
    onnx_model(
        R"(g (float[1,1,1] x) => (float[1,1,1,1] y) { y = RNN<activations = ["Mish"]>(x, x, x) })")(
        {ones({1, 1, 1})});
  };
  EXPECT_TRUE(fails_with(recur, {"RNN", "the activation \"Mish\" is not supported"}));
}

TEST(BadOnnx, NodesThatHaveNoOrderAreRefused) {
  const auto refused = [](const std::string& nodes, std::initializer_list<std::string> parts) {
    return fails_with([&] { onnx_model("g (bool x) => (bool y) { " + nodes + " }"); }, parts);
  };
  const auto branch = [](const std::string& nodes) {
    return "y = If(x) <then_branch = t () => (bool a) { " + nodes +
           " }, else_branch = e () => (bool b) { b = Not(x) }>";
  };
  EXPECT_TRUE(refused("[one] t = Not(y)  [two] y = Not(t)",
                      {"cycle", "Not \"two\" (node 2) needs Not \"one\""}));
  EXPECT_TRUE(refused("y = And(x, y)", {"cycle"}));
  EXPECT_TRUE(refused(branch("a = Not(t)") + " t = Not(y)", {"cycle", "If (node 1)"}));
  EXPECT_TRUE(refused("y = Not(t)", {"nothing computes \"t\", which Not (node 1) reads"}));
  EXPECT_TRUE(refused("t = Not(x)", {"nothing computes the output \"y\""}));
  EXPECT_TRUE(refused("y = Not(x)  y = Not(x)", {"\"y\" is defined twice"}));
  EXPECT_TRUE(
      refused("t = Not(x) " + branch("a = Not(t)  t = Not(x)"), {"\"t\", which is defined both"}));
}

TEST(BadOnnx, ANodeMustFitItsOperator) {
  const auto with = [](const std::string& node) {
    return [node] {
      onnx_model(
          "g (float x) => (float y) { y = local.F(x) } <domain: \"local\", opset_import: [\"\": "
          "21]> F(a) => (b) { b = " +
          node + " }");
    };
  };
  EXPECT_TRUE(fails_with(with("Neg(a, a)"), {"Neg (node 2) is invalid", "input size 2"}));
  EXPECT_TRUE(fails_with(with("LeakyRelu<alpha = 1>(a)"), {"attribute type", "alpha"}));
  EXPECT_TRUE(
      fails_with(with("MeanVarianceNormalization<across_channels = 1>(a)"), {"across_channels"}));
}

TEST(BadOnnx, AnErrorNamesItsNode) {
  const onnx::Model model = onnx_model(R"(
    g (float[a, b] x, int64[1] i) => (float[?, ?] y) { [square] p = MatMul(x, x)  y = Gather(p, i) })");
  EXPECT_TRUE(fails_with([&] { model({ones({2, 3}), array(Shape{0})}); },
                         {"MatMul \"square\": (2,3) @ (2,3)", "test.onnx:1"}));
  EXPECT_TRUE(
      fails_with([&] { model({ones({2, 2}), array(Shape{2})}); }, {"out of range", "test.onnx:2"}));
}

TEST(BadOnnx, TypesAreNeverPromoted) {
  EXPECT_TRUE(fails_with(
      [] { onnx_model("g (float x) => (float y) <double c = {1}> { y = Add(x, c) }")({ones({})}); },
      {"one type, not float32 and float64"}));
  EXPECT_TRUE(fails_with([] { onnx_model("g (float x) => (double y) { y = Neg(x) }")({ones({})}); },
                         {"\"y\" is declared as float64"}));
}

TEST(BadOnnx, WhatWouldCrashLibonnxIsRefused) {
  const auto huge = [] {
    onnx_model(
        "g (float[1,1,1,1] x) => (float[?,?,?,?] y) { y = DepthToSpace<blocksize = 4294967296>(x) "
        "}",
        6);
  };
  EXPECT_TRUE(fails_with(huge, {"blocksize of DepthToSpace is out of range"}));
  const auto mapped = [] {
    onnx_model(R"(g (float[1] x) => (float[1] y) {
      s = SequenceConstruct(x)
      t = SequenceMap(s) <body = b (float[1] a) => (float[1] c) { c = Neg(a) }>
      y = ConcatFromSequence<axis = 0>(t)
    })");
  };
  EXPECT_TRUE(fails_with(mapped, {"the operator SequenceMap"}));
}

TEST(BadOnnx, AFunctionMayNotCallItselfFromASubgraph) {
  const auto load = [](int opset) {
    onnx_model(R"(
      g (bool x) => (bool y) { y = local.Again(x) }
      <domain: "local", opset_import: ["local": 1, "": )" +
                   std::to_string(opset) + R"(]>
      Again(a) => (b) {
        b = If(a) <then_branch = t () => (bool p) { p = local.Again(a) },
                   else_branch = e () => (bool q) { q = local.Again(a) }>
      })",
               opset);
  };
  EXPECT_TRUE(fails_with([&] { load(21); }, {"the function Again calls itself"}));
  EXPECT_TRUE(fails_with([&] { load(6); }, {"the operator local.Again"}));
}

TEST(BadOnnx, EndlessWorkIsRefused) {
  EXPECT_TRUE(fails_with(
      [] {
        onnx_model(R"(g (float x) => (float y) {
          y = Loop(, , x) <body = b (int64 i, bool go, float a) => (bool on, float c) { on = Identity(go)  c = Neg(a) }>
        })")({ones({})});
      },
      {"at most 10000 steps"}));
  std::string text = "g (float x) => (float y) { y = local.F0(x) }";
  for (int i = 0; i < 40; ++i) {
    const std::string next = i < 39 ? cat("local.F", i + 1) : "Neg";
    text += cat(R"( <domain: "local", opset_import: ["": 21, "local": 1]> F)", i,
                "(a) => (c) { b = ", next, "(a)  c = ", next, "(b) }");
  }
  EXPECT_TRUE(fails_with([&] { onnx_model(text); }, {"at most 2097152 nodes"}));
}

TEST(OnnxSubgraph, OneThatTakesOtherInputsNamesItsNode) {
  const onnx::Model model = onnx_model(R"(
    g (bool flag) => (float y) {
      y = If(flag) <then_branch = t (float a) => (float b) { b = Neg(a) },
                    else_branch = e (float c) => (float d) { d = Abs(c) }>
    })");
  EXPECT_TRUE(
      fails_with([&] { model({array(true)}); }, {"If: a subgraph takes 1 inputs", "test.onnx:1"}));
}

}  // namespace
}  // namespace lazuli::testing
