// The subcommands of `lazuli`. Each returns what to print, and throws on bad input.
#pragma once

#include <filesystem>
#include <functional>
#include <lazuli/lazuli.hpp>
#include <optional>
#include <string>
#include <vector>

namespace cli {

namespace lz = lazuli;
using Arrays = std::vector<lz::NDArray>;

inline constexpr lz::SourceLocation kNowhere = lz::SourceLocation::unknown();

struct NamedSize {
  std::string name;
  std::int64_t size = 0;  // The last, if it is a range.
  bool is_range = false;
};

struct Options {
  std::filesystem::path file;
  std::vector<std::string> inputs;  // Each is NAME=FILE.npy.
  std::vector<NamedSize> dimensions;
  std::int64_t steps = 0;  // Of the ranges among them.
  std::optional<std::int64_t> seed;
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
Outcome tune(const Options& options);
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
  std::function<Arrays(const Options&, MissingInput)> other_inputs;
  // A model's is for the inputs, and may not take them all.
  std::function<BoundGraph(const Arrays&)> graph_for;

  [[nodiscard]] BoundGraph graph() const { return graph_for(inputs); }
};

Job open_job(const Options& options, MissingInput missing);

}  // namespace cli
