#include "frontend/lazy/weak.hpp"

#include <ranges>

namespace lazuli::frontend {

Forms::Forms(std::span<const NDArray> arrays) : plain(arrays.begin(), arrays.end()) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    NodePtr wide = Internals::wide(arrays[i]);
    if (!wide) continue;
    plain[i] = Internals::wrap(Internals::node(arrays[i]));
    plain.push_back(Internals::wrap(std::move(wide)));
    weak.push_back(i);
  }
}

std::vector<NDArray> joined_forms(std::vector<NDArray> plain, std::span<const std::size_t> weak) {
  for (const std::size_t i : weak | std::views::reverse) {
    plain[i] = frontend::weak(plain[i], plain.back());
    plain.pop_back();
  }
  return plain;
}

}  // namespace lazuli::frontend
