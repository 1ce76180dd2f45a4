#include "ranges.hpp"

#include <regex>
#include <stdexcept>

namespace cli {

void add_dimension(Options& options, const std::string& text) {
  constexpr std::int64_t kMostSteps = 100000;
  const std::size_t equals = text.rfind('=');
  const std::string sizes = equals == std::string::npos ? "" : text.substr(equals + 1, 40);
  std::smatch parts;
  if (!std::regex_match(sizes, parts, std::regex(R"((\d{1,18})(?::(\d{1,18}))?)")))
    throw std::invalid_argument("expected NAME=SIZE or NAME=FIRST:LAST, not " + text);
  const std::int64_t first = std::stoll(parts[1]);
  const std::int64_t last = parts[2].matched ? std::stoll(parts[2]) : first;
  options.dimensions.push_back({text.substr(0, equals), last, parts[2].matched});
  if (!parts[2].matched) return;
  const std::int64_t steps = last - first + 1;
  if (steps < 1 || steps > kMostSteps)
    throw std::invalid_argument("the range " + sizes + " must have 1 to 100000 sizes");
  if (options.steps > 0 && options.steps != steps)
    throw std::invalid_argument("ranges move together, so they must have one length");
  options.steps = steps;
}

std::vector<Options> steps_of(const Options& options) {
  std::vector<Options> steps(options.steps, options);
  for (std::int64_t back = options.steps; Options& step : steps) {
    --back;
    for (NamedSize& dimension : step.dimensions) dimension.size -= dimension.is_range ? back : 0;
  }
  return steps;
}

}  // namespace cli
