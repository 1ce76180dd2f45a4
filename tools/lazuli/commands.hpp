// The subcommands of `lazuli`. Each returns what to print, and throws on bad input.
#pragma once

#include <filesystem>
#include <lazuli/lazuli.hpp>
#include <string>
#include <vector>

namespace cli {

namespace lz = lazuli;

struct Options {
  std::filesystem::path file;
  std::vector<std::string> inputs;  // Each is NAME=FILE.npy.
  std::filesystem::path output_dir;
  std::filesystem::path output;
  std::filesystem::path html;
  std::string after;
  std::string format = "text";
  double seconds = 1;
  bool json = false;
  bool no_run = false;
  bool unfused = false;
};

struct Outcome {
  std::string text;
  int status = 0;
};

Outcome run(const Options& options);
Outcome dump(const Options& options);
Outcome explain(const Options& options);
Outcome check(const Options& options);
Outcome bench(const Options& options);
Outcome devices(const Options& options);

enum class MissingInput : bool { IsAnError, IsRandom };

// The graph's inputs in order, evaluated.
std::vector<lz::NDArray> load_inputs(const lz::Graph& graph, const Options& options,
                                     MissingInput missing);

}  // namespace cli
