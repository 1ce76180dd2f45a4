#include "lazuli/profiler.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "frontend/io/file.hpp"
#include "runtime/profile.hpp"

namespace lazuli {

Profiler::Profiler() : recording_(std::make_unique<runtime::Recording>()) {}
Profiler::~Profiler() = default;

std::vector<Profiler::Event> Profiler::events() const {
  using Seconds = std::chrono::duration<double>;
  std::vector<Event> events;
  for (const runtime::Event& event : recording_->events()) {
    const auto [start, duration] = event.timing();
    events.push_back({std::string(event.category), event.name,
                      Seconds(start - recording_->start()).count(), Seconds(duration).count(),
                      event.thread});
  }
  return events;
}

void Profiler::save(const std::filesystem::path& path) const {
  const frontend::FileOperation operation(frontend::FileOperation::Write, "Profiler::save",
                                          SourceLocation::unknown());
  using Json = nlohmann::json;
  Json list = Json::array();
  const int process = getpid();
  for (const Event& event : events()) {
    list.push_back({{"ph", "X"},
                    {"cat", event.category},
                    {"name", event.name},
                    {"ts", event.start * 1e6},
                    {"dur", event.seconds * 1e6},
                    {"pid", process},
                    {"tid", event.thread}});
  }
  const Json trace{{"traceEvents", std::move(list)},
                   {"otherData", {{"dropped_events", recording_->dropped()}}}};
  frontend::replace_file(path, trace.dump() + '\n');
}

}  // namespace lazuli
