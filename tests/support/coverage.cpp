#include "tests/support/coverage.hpp"

#include <iomanip>
#include <sstream>

#include "backends/registry.hpp"
#include "ir/key.hpp"

namespace lazuli::testing {
namespace {

constexpr const char* kBand = "step: in a band";
constexpr const char* kScanInBand = "step: a scan or a sort in a band";
constexpr const char* kScatterInBand = "step: a scatter in a band";
constexpr const char* kFold = "step: with a fold";

std::string name_of(const passes::Pass& pass) { return cat("pass: ", pass.name); }
std::string name_of(const ir::Method& method) {
  return cat("step: ", method.backend, ' ', method.name);
}

// A `boundary` is left out: a pass that only gives reasons has changed nothing.
std::vector<std::int64_t> key_of(const ir::Graph& graph) {
  std::vector<std::int64_t> key;
  ir::append_key(key, graph.nodes);
  ir::append_key(key, graph.outputs);
  for (const ir::Node& node : graph.nodes) key.push_back(node.kernel);
  return key;
}

}  // namespace

class Coverage::Watcher final : public frontend::Observer {
 public:
  explicit Watcher(const ir::Graph& graph) : key_(key_of(graph)) {}

  static std::unique_ptr<Observer> make(const ir::Graph& graph,
                                        std::span<const ir::Parameter> /*parameters*/,
                                        Device /*device*/) {
    return std::make_unique<Watcher>(graph);
  }

  void after_pass(const passes::Pass& pass, const ir::Graph& graph) override {
    const std::vector<std::int64_t> before = std::exchange(key_, key_of(graph));
    if (key_ != before) ++active->counts_.at(name_of(pass));
  }

  void after_build(const std::shared_ptr<const runtime::Executable>& executable) override {
    for (const ir::Step& step : executable->plan().steps) {
      ++active->counts_.at(name_of(step.choice.method));
      if (step.tile) ++active->counts_.at(kBand);
      const ir::LoopProgram* loop = ir::loop_in(step.work);
      const ir::AxisProblem* fibers = ir::fibers_in(step.work);
      if (loop != nullptr && loop->has_fold()) ++active->counts_.at(kFold);
      if (fibers != nullptr && step.tile)
        ++active->counts_.at(step.tile->runs_in_order ? kScatterInBand : kScanInBand);
    }
  }

 private:
  std::vector<std::int64_t> key_;
};

Coverage::Coverage(Device device)
    : counts_{{kBand, 0}, {kScanInBand, 0}, {kScatterInBand, 0}, {kFold, 0}},
      before_(frontend::exchange_observer_maker(Watcher::make)) {
  active = this;
  for (const passes::Pass& pass : passes::pipeline()) counts_[name_of(pass)] = 0;
  const auto backend = backends::backend_of(device, 1);
  for (const ir::Method& method : backend->methods()) counts_[name_of(method)] = 0;
}

Coverage::~Coverage() {
  frontend::exchange_observer_maker(before_);
  active = nullptr;
}

std::string Coverage::table() const {
  std::ostringstream text;
  for (const auto& [name, count] : counts_) text << std::setw(9) << count << "  " << name << '\n';
  return text.str();
}

}  // namespace lazuli::testing
