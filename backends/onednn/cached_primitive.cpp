#include "backends/onednn/cached_primitive.hpp"

#include <algorithm>
#include <atomic>

#include "backends/onednn/primitive.hpp"
#include "ir/dims.hpp"
#include "runtime/cache.hpp"
#include "runtime/cached.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::onednn {
namespace {

// Measured, since oneDNN does not say. A primitive holds a description and its code.
constexpr std::size_t kContractionBytes = std::size_t{300} << 10;
constexpr std::size_t kReorderBytes = std::size_t{8} << 10;
constexpr std::size_t kCodeBytes = std::size_t{150} << 10;

constexpr std::size_t kDescriptionsBound = std::size_t{12} << 20;
constexpr std::size_t kFirstBound = std::size_t{64} << 20;
constexpr std::size_t kLargestBound = std::size_t{256} << 20;

template <class Handle>
struct Held : runtime::Cached {
  Held(Handle made, std::size_t bytes) : Cached(bytes), handle(std::move(made)) {}
  Handle handle;
};

struct Caches {
  // From when a pass asks about one, until it first runs.
  runtime::Cache<Held<dnnl::primitive_desc_base>> descriptions{SIZE_MAX, kDescriptionsBound};
  runtime::Cache<Held<dnnl::primitive>> primitives{SIZE_MAX, kFirstBound};
};

Caches& caches() {
  static runtime::Immortal<Caches> instance;
  return instance.value;
}

std::atomic<std::int64_t> last_key = 0;

}  // namespace

CachedPrimitive::CachedPrimitive(Describe describe, dnnl::primitive_desc_base description)
    : implementation(description.impl_info_str()),
      weights(description.weights_desc(0).is_zero() ? description.diff_weights_desc(0)
                                                    : description.weights_desc(0)),
      result(description.dst_desc(0)),
      scratch_bytes(ir::round_up(description.scratchpad_desc().get_size(), ir::kCacheLineBytes)),
      describe_(std::move(describe)),
      key_(++last_key),
      description_bytes_(description.get_kind() == dnnl::primitive::kind::reorder
                             ? kReorderBytes
                             : kContractionBytes) {
  caches().descriptions.insert({&key_, 1}, std::make_shared<Held<dnnl::primitive_desc_base>>(
                                               std::move(description), description_bytes_));
}

std::optional<CachedPrimitive> CachedPrimitive::find(Describe describe) {
  dnnl::primitive_desc_base description = describe();
  if (!is_usable(description)) return std::nullopt;
  return CachedPrimitive(std::move(describe), std::move(description));
}

CachedPrimitive CachedPrimitive::reorder(const dnnl::memory::desc& from,
                                         const dnnl::memory::desc& to) {
  const Describe describe = [from, to] {
    return dnnl::reorder::primitive_desc(engine(), from, engine(), to,
                                         *attributes_for(DType::Float32, {}, {}));
  };
  return {describe, describe()};
}

void CachedPrimitive::run(std::unordered_map<int, dnnl::memory> arguments,
                          std::byte* scratch) const {
  const auto primitive = caches().primitives.find_or_make({&key_, 1}, [&] {
    const runtime::TimedEvent event(runtime::counters.library_setups, runtime::kLibraryEvent,
                                    "onednn");
    const auto kept = caches().descriptions.take({&key_, 1});
    const dnnl::primitive_desc_base description = kept ? kept->handle : describe_();
    return std::make_shared<Held<dnnl::primitive>>(
        dnnl::primitive(description.get()),
        description_bytes_ + std::min(kCodeBytes, 2 * description_bytes_));
  });
  if (scratch_bytes > 0) {
    const dnnl::memory::desc bytes({static_cast<std::int64_t>(scratch_bytes)},
                                   dnnl::memory::data_type::u8, dnnl::memory::format_tag::a);
    arguments.emplace(DNNL_ARG_SCRATCHPAD, dnnl::memory(bytes, engine(), scratch));
  }
  dnnl::stream stream(engine());
  primitive->handle.execute(stream, arguments);
  stream.wait();
}

void keep_room_for_primitives(std::size_t count) {
  caches().primitives.raise_bound(
      std::min(count * (kContractionBytes + kCodeBytes), kLargestBound));
}

void clear_primitives() {
  caches().descriptions.clear();
  caches().primitives.clear();
}

}  // namespace lazuli::onednn
