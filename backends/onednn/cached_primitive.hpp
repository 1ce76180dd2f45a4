// A description of oneDNN's takes about 300 KiB, and a primitive more, for every shape. So no plan
// owns either. They live in bounded caches, and are made again if they are needed after eviction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <string>
#include <unordered_map>

namespace lazuli::onednn {

class CachedPrimitive {
 public:
  // It must give the same description each time, under the same number of threads.
  using Describe = std::function<dnnl::primitive_desc_base()>;

  // Nothing if oneDNN has no kernel, if that is among the reference kernels, or if its post-ops
  // lose NaN.
  static std::optional<CachedPrimitive> find(Describe describe);
  // Any kernel will do for a reorder.
  static CachedPrimitive reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

  // Generates its code, unless the cache has that. `scratch` has `scratch_bytes`.
  void run(std::unordered_map<int, dnnl::memory> arguments, std::byte* scratch) const;

  std::string implementation;
  dnnl::memory::desc weights;  // Or their gradient, where that is the result.
  dnnl::memory::desc result;
  std::size_t scratch_bytes = 0;

 private:
  CachedPrimitive(Describe describe, dnnl::primitive_desc_base description);

  Describe describe_;
  std::int64_t key_;
  std::size_t description_bytes_;
};

// Raises the cache's bound, up to a limit, until this many fit.
void keep_room_for_primitives(std::size_t count);
void clear_primitives();

}  // namespace lazuli::onednn
