// Runs ONNX's own test cases. Each must pass, or be refused with an error on every device. A few
// hold wrong results, and must give the right ones that are listed here. A few hold random numbers
// from NumPy's generator, and must give a result that is just as possible.
#include <CLI/CLI.hpp>
#include <cmath>
#include <fstream>
#include <iostream>
#include <numbers>
#include <set>
#include <sstream>

#include "frontend/onnx/model_files.hpp"
#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {
namespace {

namespace fs = std::filesystem;

struct Case {
  std::string suite;
  std::string name;
  fs::path model;
  std::string data;  // What the paths of its inputs and outputs start with.
};

// The inverse transform of the columns of a 10 x 10 matrix that counts from 0, in closed form.
Reals inverse_transform_of_ramp() {
  Reals parts;
  for (int row = 0; row < 10; ++row) {
    for (int column = 0; column < 10; ++column) {
      parts.push_back(row == 0 ? 45 + column : -5);
      parts.push_back(row == 0 ? 0 : -5 / std::tan(std::numbers::pi * row / 10));
    }
  }
  return parts;
}

// The cases in which the standard's reference is wrong, and the elements of their one output. The
// transforms hold a rounding error of 2e-7 in place of a 0, which is over the tolerance. The others
// disagree with both PyTorch and ONNX Runtime, and are given as those two compute them.
const std::map<std::string, Reals>& corrections() {
  static const std::map<std::string, Reals> all{
      {"test_dft_inverse", inverse_transform_of_ramp()},
      {"test_dft_inverse_opset19", inverse_transform_of_ramp()},
      {"test_maxunpool_export_with_output_shape",
       {0, 0, 0, 0, 0, 5, 0, 6, 0, 0, 0, 0, 0, 7, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0}},
      {"test_resize_downsample_scales_cubic_align_corners", {1, 2.5, 4, 7, 8.5, 10, 13, 14.5, 16}},
      {"test_resize_downsample_scales_linear_align_corners", {1, 4}},
  };
  return all;
}

bool is_random(const Case& test) {
  return test.name.starts_with("test_bernoulli") ||
         (test.name.starts_with("test_training_dropout") &&
          test.name.find("zero_ratio") == std::string::npos);
}

std::vector<Case> cases_of(const std::string& suite) {
  std::vector<Case> cases;
  for (const fs::path& path :
       std::set<fs::path>(fs::directory_iterator(fs::path(LAZULI_ONNX_CASES) / suite), {})) {
    if (fs::is_directory(path)) {
      cases.push_back({suite, path.filename(), path / "model.onnx", path / "test_data_set_0" / ""});
    } else if (path.extension() == ".onnx") {
      cases.push_back({suite, path.stem(), path, (path.parent_path() / path.stem()) += "_"});
    }
  }
  return cases;
}

template <class Message>
Message parsed(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  Message message;
  if (!message.ParseFromIstream(&file)) throw std::runtime_error("cannot read " + path.string());
  return message;
}

NDArray stored(const Case& test, const char* kind, std::size_t number) {
  auto tensor = parsed<proto::TensorProto>(cat(test.data, kind, number, ".pb"));
  ModelFiles files(fs::path{});
  return take_tensor(tensor, files);
}

// The light models come without an input. ONNX's runner makes a ramp.
NDArray ramp(const TensorInfo& input) {
  const frontend::DefaultDevice host(Device::reference());
  Shape shape;
  for (const Dimension& axis : *input.shape) shape.push_back(axis.size.value_or(1));
  const std::int64_t count = ir::element_count(shape);
  return reshape(arange(count).astype(DType::Float32) / count, shape);
}

// Empty if they agree, by the tolerances of ONNX's runner.
std::string difference(const NDArray& actual, const NDArray& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return cat(actual.dtype(), actual.shape(), " in place of ", expected.dtype(), expected.shape());
  }
  if (!is_floating(actual.dtype()))
    return actual.to_bytes() == expected.to_bytes()
               ? ""
               : cat(to_string(actual), " in place of ", to_string(expected));
  const double relative = actual.dtype() == DType::BFloat16 ? 0x1p-6 : 1e-3;
  const Reals got = actual.to_vector<double>(), wanted = expected.to_vector<double>();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double a = got[i], b = wanted[i];
    const bool is_close = std::isfinite(b) && std::abs(a - b) <= 1e-7 + relative * std::abs(b);
    if (!is_close && a != b && !(std::isnan(a) && std::isnan(b)))
      return cat("element ", i, " is ", a, ", not ", b);
  }
  return "";
}

enum class Verdict : std::uint8_t { Passed, Corrected, Random, Refused, Wrong };

// The case's own result must really differ, so that the list holds nothing stale.
std::pair<Verdict, std::string> judge_corrected(const Case& test, const NDArray& output) {
  const NDArray theirs = stored(test, "output_", 0);
  const NDArray right =
      reshape(array(corrections().at(test.name)), theirs.shape()).astype(theirs.dtype());
  if (difference(theirs, right).empty()) return {Verdict::Wrong, "it needs no correction"};
  const std::string wrong = difference(output, right);
  return {wrong.empty() ? Verdict::Corrected : Verdict::Wrong, wrong};
}

// Bernoulli gives zeros and ones. Dropout scales what it keeps, and its mask says what that is.
std::pair<Verdict, std::string> judge_random(const Case& test, const Arrays& inputs,
                                             const Arrays& outputs) {
  const NDArray is_kept = outputs[0] != 0;
  const NDArray possible = inputs.size() == 1 ? is_kept : is_kept * inputs[0] / (1 - inputs[1]);
  const NDArray theirs = stored(test, "output_", 0);
  std::string wrong =
      difference(outputs[0], reshape(possible, theirs.shape()).astype(theirs.dtype()));
  if (outputs.size() > 1) wrong += difference(outputs[1], is_kept);
  if (all(is_kept).item<bool>() || !any(is_kept).item<bool>()) wrong += "every draw is the same";
  return {wrong.empty() ? Verdict::Random : Verdict::Wrong, wrong};
}

std::pair<Verdict, std::string> run(const Case& test, Device device) {
  try {
    const frontend::DefaultDevice place(device);
    const Model model = load(test.model, SourceLocation::unknown());
    Arrays inputs;
    for (const TensorInfo& input : model.inputs())
      inputs.push_back(
          (test.suite == "light" ? ramp(input) : stored(test, "input_", inputs.size())).to(device));
    if (corrections().contains(test.name)) return judge_corrected(test, model(inputs)[0]);
    if (is_random(test)) return judge_random(test, inputs, model.with_seed(1)(inputs));
    for (std::size_t i = 0; const NDArray& output : model(inputs)) {
      const std::string wrong = difference(output, stored(test, "output_", i++));
      if (!wrong.empty()) return {Verdict::Wrong, cat("output ", i - 1, ": ", wrong)};
    }
    return {Verdict::Passed, ""};
  } catch (const Error& error) {
    const std::string message = error.what();
    const bool is_ours =
        message.find("internal error") != std::string::npos || corrections().contains(test.name) ||
        (device != Device::reference() && run(test, Device::reference()).first != Verdict::Refused);
    return {is_ours ? Verdict::Wrong : Verdict::Refused, message};
  }
}

struct Tally {
  int passed = 0;
  int corrected = 0;
  int random = 0;
  int refused = 0;
  std::set<std::string> causes;
};

class Results {
 public:
  void add(const Case& test, Verdict verdict, const std::string& message) {
    count(suites_[test.suite], verdict);
    const auto model = parsed<proto::ModelProto>(test.model);
    if (test.suite != "node" || model.graph().node_size() != 1 ||
        test.name.find("_expanded") != std::string::npos)
      return;
    const std::string& name = model.graph().node(0).op_type();
    Tally& tally = operators_[name];
    count(tally, verdict);
    const auto says = [&](const std::string& part) {
      return message.find(part) != std::string::npos;
    };
    if (verdict != Verdict::Refused) return;
    tally.causes.insert(says("  the operator ")    ? "the operator"
                        : says("is no tensor")     ? "a sequence or optional at the model's edge"
                        : says("the element type") ? "an element type"
                                                   : "a mode or an opset");
  }

  [[nodiscard]] std::string summary() const {
    std::string text =
        "| Suite | Passed | Corrected | Random | Refused |\n|---|---:|---:|---:|---:|\n";
    for (const auto& [name, tally] : suites_)
      text += cat("| ", name, " | ", tally.passed, " | ", tally.corrected, " | ", tally.random,
                  " | ", tally.refused, " |\n");
    return text;
  }

  [[nodiscard]] std::string page() const {
    std::string text = cat(
        "# ONNX operators\n\n"
        "How lazuli does on the test cases of ONNX 1.22, on the CPU. In a corrected case, the "
        "stored\n"
        "result is wrong, and lazuli gives the right one. A random case holds\n"
        "draws of NumPy's generator, and lazuli gives others that are as possible. Any other case "
        "that does\n"
        "not pass is refused with an error. `./dev onnx-cases --table docs/onnx_operators.md` "
        "writes\n"
        "this page, and a test keeps it true. [ONNX models](onnx.md) has the method and the "
        "limits.\n\n",
        summary(),
        "\nThe node cases that test one operator alone:\n\n"
        "| Operator | Passed | Corrected | Random | Refused | For want of "
        "|\n|---|---:|---:|---:|---:|---|\n");
    for (const auto& [name, tally] : operators_) {
      std::string causes;
      for (const std::string& cause : tally.causes)
        causes += cat(causes.empty() ? " " : "; ", cause);
      text += cat("| ", name, " | ", tally.passed, " | ", tally.corrected, " | ", tally.random,
                  " | ", tally.refused, " |", causes, " |\n");
    }
    return text;
  }

 private:
  static void count(Tally& tally, Verdict verdict) {
    ++(verdict == Verdict::Passed      ? tally.passed
       : verdict == Verdict::Corrected ? tally.corrected
       : verdict == Verdict::Random    ? tally.random
                                       : tally.refused);
  }

  std::map<std::string, Tally> suites_;
  std::map<std::string, Tally> operators_;
};

int conform(int argc, char** argv) {
  CLI::App app{"Runs ONNX's test cases.", "./dev onnx-cases"};
  Names suites{"node", "pytorch-converted", "pytorch-operator", "simple", "light"};
  std::string device = "cpu", only, table, expected_table;
  std::size_t every = 1, first = 0;
  bool is_verbose = false;
  app.add_option("SUITE", suites)->check(CLI::IsMember(Names(suites)));
  app.add_option("--device", device);
  app.add_option("--only", only, "The cases with this in their names");
  app.add_option("--every", every, "Take a sample")->check(CLI::PositiveNumber);
  app.add_option("--first", first, "Where the sample starts");
  app.add_option("--table", table, "Write the table of support there");
  app.add_option("--expect-table", expected_table, "Fail unless that file has the table");
  app.add_flag("--verbose", is_verbose, "Say why each case is refused");
  CLI11_PARSE(app, argc, argv);

  Results results;
  int wrong = 0;
  for (const std::string& suite : suites) {
    const std::vector<Case> cases = cases_of(suite);
    for (std::size_t i = first; i < cases.size(); i += every) {
      if (cases[i].name.find(only) == std::string::npos) continue;
      const auto [verdict, message] = run(cases[i], Device::from_name(device));
      if (verdict == Verdict::Wrong || (verdict == Verdict::Refused && is_verbose))
        std::cout << (verdict == Verdict::Wrong ? "WRONG " : "refused ") << cases[i].name << ": "
                  << message << '\n'
                  << std::flush;
      if (verdict == Verdict::Wrong) {
        ++wrong;
      } else {
        results.add(cases[i], verdict, message);
      }
    }
  }
  std::cout << results.summary() << "\nWrong: " << wrong << '\n';
  if (!table.empty()) std::ofstream(table) << results.page();
  if (!expected_table.empty() &&
      (std::ostringstream() << std::ifstream(expected_table).rdbuf()).str() != results.page()) {
    std::cout << expected_table << " does not match this run\n";
    return 1;
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace lazuli::onnx

int main(int argc, char** argv) try {
  return lazuli::onnx::conform(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
