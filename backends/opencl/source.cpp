#include "backends/opencl/source.hpp"

#include <algorithm>

namespace lazuli::ocl {

std::string Helpers::add(std::string name, std::string definition) {
  if (std::ranges::find(helpers_, name, &Helper::name) == helpers_.end()) {
    helpers_.push_back({name, std::move(definition)});
  }
  return name;
}

void Helpers::add(const Helpers& others) {
  for (const Helper& helper : others.helpers_) add(helper.name, helper.definition);
}

std::string Helpers::text() const {
  std::string text = "#pragma OPENCL FP_CONTRACT OFF\n";
  for (const char* name : {"cl_khr_fp16", "cl_khr_fp64", "cl_khr_subgroups"})
    text += cat("#ifdef ", name, "\n#pragma OPENCL EXTENSION ", name, " : enable\n#endif\n");
  for (const Helper& helper : helpers_) text += cat('\n', helper.definition, '\n');
  return text;
}

std::string substitute(std::string text,
                       std::initializer_list<std::pair<std::string_view, std::string_view>> words) {
  for (const auto& [word, meaning] : words) {
    for (auto at = text.find(word); at != std::string::npos;
         at = text.find(word, at + meaning.size())) {
      text.replace(at, word.size(), meaning);
    }
  }
  return text;
}

}  // namespace lazuli::ocl
