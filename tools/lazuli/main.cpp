// The `lazuli` command: its arguments, and its exit status.
#include <CLI/CLI.hpp>
#include <iostream>
#include <optional>

#include "commands.hpp"
#include "progress.hpp"
#include "ranges.hpp"

namespace cli {
namespace {

constexpr int kBadInput = 1;
constexpr int kBadUsage = 2;

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", "lazuli " LAZULI_VERSION);
    app_.require_subcommand(0, 1);
    app_.allow_extras();
    app_.footer("Exit status: 0, 1 for bad input or a failed check, 2 for bad usage.");

    CLI::App* command =
        add_graph_command("run", "Run a graph, and print or save its outputs", cli::run);
    command->add_option("--output-dir", options_.output_dir, "Write output_0.npy, ... there")
        ->type_name("DIR");

    command =
        add_graph_command("dump", "Show a graph after any pass, or its generated code", cli::dump);
    std::vector<std::string> stages = lz::pass_names();
    stages.emplace_back("all");
    auto* after = command
                      ->add_option("--after", options_.after,
                                   "The last pass to run; by default none for text, and else all")
                      ->check(CLI::IsMember(stages));
    auto* format = command
                       ->add_option("--format", options_.format,
                                    "llvm, asm and opencl are always after all passes")
                       ->check(CLI::IsMember({"text", "dot", "svg", "llvm", "asm", "opencl"}))
                       ->capture_default_str();
    auto* output = command
                       ->add_option("-o,--output", options_.output,
                                    "Write there; text gets its large constants beside it")
                       ->type_name("FILE");
    command
        ->add_option("--output-dir", options_.output_dir,
                     "Write every stage there, in every format")
        ->type_name("DIR")
        ->excludes(after, format, output);

    command = add_graph_command(
        "explain", "Show each kernel, why it ends where it does, and its speed", cli::explain);
    command->add_flag("--json", options_.json, "Print JSON");
    command->add_option("--html", options_.html, "Write one self-contained page")
        ->type_name("FILE");
    command->add_flag("--no-run", options_.no_run, "Only compile, and leave out the times");

    add_graph_command("check", "Compare each kernel with the reference interpreter", cli::check);

    command = add_graph_command("bench", "Time the first result, compiling and the steady state",
                                cli::bench);
    command->add_flag("--json", options_.json, "Print JSON");
    command->add_flag("--unfused", options_.unfused, "Also time the graph without fusion");
    command->add_flag("--channels-last", options_.channels_last,
                      "Store 4-D inputs and outputs with their second axis last");
    command->add_option("--seconds", options_.seconds, "How long to sample")
        ->check(CLI::Range(0.0, 3600.0))
        ->capture_default_str();

    add_graph_command("tune",
                      "Find the fastest tiles of each product on an OpenCL device, and keep them",
                      cli::tune);

    add_command("devices", "List the devices that can be used", cli::devices);
  }

  int main(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (chosen_ == nullptr || !app_.remaining().empty())
        throw CLI::ValidationError(unknown_command());
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadUsage;
    }
    apply_settings();
    std::optional<lz::Profiler> profiler;
    if (!trace_.empty()) profiler.emplace();
    const Outcome outcome = [&] {
      const Progress progress(app_.get_subcommands()[0]->get_name());
      return chosen_(options_);
    }();
    if (profiler) profiler->save(trace_);
    if (!(std::cout << outcome.text << std::flush))
      throw lz::Error("standard output cannot be written");
    return outcome.status;
  }

 private:
  using Command = Outcome (*)(const Options&);

  CLI::App* add_command(const std::string& name, const std::string& description, Command function) {
    CLI::App* command = app_.add_subcommand(name, description)->allow_extras(false);
    command->callback([this, function] { chosen_ = function; });
    // By its form alone: listing the devices would load every OpenCL driver.
    const auto is_device = [](const std::string& given) {
      const bool is_known = given == "cpu" || given == "reference" || given == "opencl" ||
                            given.starts_with("opencl:");
      return is_known ? "" : given + " is not cpu, opencl, opencl:N or reference";
    };
    command->add_option("--device", device_, "Where to run")
        ->type_name("cpu|opencl[:N]|reference")
        ->check(is_device);
    command->add_option("--threads", threads_, "How many threads to use")
        ->check(CLI::Range(1, 1024));
    return command;
  }

  CLI::App* add_graph_command(const std::string& name, const std::string& description,
                              Command function) {
    CLI::App* command = add_command(name, description, function);
    command->add_option("FILE", options_.file, "IR text (.lz), or an ONNX model (.onnx)")
        ->required();
    const auto has_name = [](const std::string& text) {
      return text.find('=') == std::string::npos ? "expected NAME=FILE.npy" : "";
    };
    command
        ->add_option("--input", options_.inputs,
                     name == "run" ? "Once for each input"
                                   : "An input that is not given is seeded random data")
        ->type_name("NAME=FILE.npy")
        ->allow_extra_args(false)
        ->check(has_name);
    if (name != "run") {
      const bool takes_ranges = name == "bench" || name == "explain" || name == "tune";
      const auto add = [this, takes_ranges](const std::vector<std::string>& given) {
        try {
          for (const std::string& text : given) add_dimension(options_, text);
        } catch (const std::invalid_argument& error) {
          throw CLI::ValidationError("--dim", error.what());
        }
        if (options_.steps > 0 && !takes_ranges)
          throw CLI::ValidationError("--dim", "only bench, explain and tune take a range");
      };
      command
          ->add_option_function<std::vector<std::string>>(
              "--dim", add, "A model's named dimension, in inputs that are not given; by default 1")
          ->type_name(takes_ranges ? "NAME=SIZE|NAME=FIRST:LAST" : "NAME=SIZE")
          ->allow_extra_args(false);
    }
    command->add_option("--seed", options_.seed,
                        "For a model's random operators; by default each run draws afresh");
    command->add_flag("--no-fusion", no_fusion_, "Give each op a kernel of its own");
    command
        ->add_option("--product-backend", product_backend_,
                     "What runs matmuls and convolutions on the CPU")
        ->check(CLI::IsMember({"auto", "llvm", "onednn"}));
    command->add_option("--disable-pass", disabled_, "Leave out an optional pass; may be repeated")
        ->allow_extra_args(false)
        ->check(CLI::IsMember(lz::pass_names()));
    command->add_option("--trace", trace_, "Write a Chrome trace, which Perfetto opens")
        ->type_name("FILE");
    return command;
  }

  [[nodiscard]] std::string unknown_command() {
    std::string text = app_.remaining().empty()
                           ? "a command is needed"
                           : "unknown command or option " + app_.remaining()[0];
    text += "; the commands are";
    for (const CLI::App* command : app_.get_subcommands(nullptr)) text += " " + command->get_name();
    return text;
  }

  void apply_settings() const {
    if (!device_.empty()) lz::set_default_device(lz::Device::from_name(device_));
    if (device_.empty() && chosen_ == cli::tune &&
        !lz::default_device().name().starts_with("opencl"))
      lz::set_default_device(lz::Device::opencl());
    if (threads_ > 0) lz::set_thread_count(threads_);
    if (!product_backend_.empty()) lz::set_product_backend(product_backend_);
    lz::set_fusion_enabled(!no_fusion_);
    for (const std::string& pass : disabled_) lz::set_pass_enabled(pass, false);
  }

  CLI::App app_{"Runs, shows and measures lazuli graphs.", "lazuli"};
  Command chosen_ = nullptr;
  Options options_;
  std::string device_;
  std::string product_backend_;
  int threads_ = 0;
  bool no_fusion_ = false;
  std::vector<std::string> disabled_;
  std::filesystem::path trace_;
};

}  // namespace
}  // namespace cli

int main(int argc, char** argv) {
  try {
    return cli::Program().main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "lazuli: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "lazuli: " << error.what() << '\n';
  }
  return cli::kBadInput;
}
