// The subcommands of `lazuli`. Each returns what to print, and throws on bad input.
#pragma once

#include <filesystem>
#include <functional>
#include <lazuli/lazuli.hpp>
#include <string>
#include <vector>

namespace cli {

namespace lz = lazuli;
using Arrays = std::vector<lz::NDArray>;

inline constexpr lz::SourceLocation kNowhere = lz::SourceLocation::unknown();

struct Options {
  std::filesystem::path file;
  std::vector<std::string> inputs;  // Each is NAME=FILE.npy.
  std::vector<std::pair<std::string, std::int64_t>> dimensions;
  std::filesystem::path output_dir;
  std::filesystem::path output;
  std::filesystem::path html;
  std::string after;
  std::string format = "text";
  double seconds = 1;
  bool json = false;
  bool no_run = false;
  bool unfused = false;
  bool channels_last = false;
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

enum class MissingInput : std::uint8_t { IsAnError, IsRandom, IsAPlaceholder };

struct BoundGraph {
  lz::Graph graph;
  Arrays inputs;
};

// What FILE holds, with its inputs.
struct Job {
  Arrays inputs;
  std::function<Arrays(const Arrays&)> call;
  std::function<BoundGraph()> graph;  // A model's is for these inputs, and may not take them all.
};

Job open_job(const Options& options, MissingInput missing);

}  // namespace cli
