#include <nlohmann/json.hpp>

#include "frontend/inspect/report_state.hpp"

namespace lazuli {

namespace {

using Json = nlohmann::ordered_json;

Json list_of(const std::vector<KernelReport>& kernels,
             const std::optional<Report::Limits>& limits) {
  Json list = Json::array();
  for (const KernelReport& kernel : kernels) {
    Json ops = Json::array();
    for (const KernelReport::Op& op : kernel.ops)
      ops.push_back({{"text", op.text}, {"source", op.source}});
    Json entry{{"name", kernel.name},
               {"backend", kernel.backend},
               {"implementation", kernel.implementation},
               {"ops", std::move(ops)},
               {"post_ops", kernel.post_ops},
               {"boundary_reason", kernel.boundary_reason},
               {"bytes", kernel.bytes},
               {"flops", kernel.flops},
               {"live_bytes", kernel.live_bytes}};
    if (kernel.seconds && limits) {
      const frontend::Shares shares = frontend::shares_of(kernel, *limits);
      entry.update({{"time_us", *kernel.seconds * 1e6},
                    {"bandwidth_share", shares.bandwidth},
                    {"flops_share", shares.flops}});
    }
    if (!kernel.body.empty()) entry["body"] = list_of(kernel.body, limits);
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace

std::string Report::json() const {
  Json stages = Json::object();
  for (const Stage& stage : compile_stages) stages[stage.name] = stage.seconds * 1e3;
  Json report{{"device", state_->device.name()},
              {"kernels", list_of(kernels, limits)},
              {"peak_bytes", peak_bytes},
              {"sizes", sizes},
              {"compile_stages_ms", std::move(stages)}};
  if (limits)
    report["limits"] = {{"bytes_per_second", limits->bytes_per_second},
                        {"flops_per_second", limits->flops_per_second}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace lazuli
