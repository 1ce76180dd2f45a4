// Finds the devices of every platform, and opens each at its first use.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "backends/opencl/backend.hpp"
#include "backends/opencl/cl.hpp"
#include "backends/opencl/context.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::ocl {
namespace {

// Larger groups gain nothing, and every GPU's compiler can fit a kernel to this size.
constexpr std::size_t kLargestGroup = 256;

template <class T>
T property(cl_device_id device, cl_device_info name) {
  return ask<T>(clGetDeviceInfo, device, name);
}

std::string text_property(cl_device_id device, cl_device_info name) {
  return ask_text(clGetDeviceInfo, device, name);
}

bool has_extension(cl_device_id device, std::string_view name) {
  return cat(text_property(device, CL_DEVICE_EXTENSIONS), ' ').find(cat(name, ' ')) !=
         std::string::npos;
}

bool has_half(cl_device_id device) {
  constexpr cl_device_fp_config kNeeded = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | CL_FP_DENORM;
  if (!has_extension(device, "cl_khr_fp16")) return false;
  cl_device_fp_config config = 0;  // Some drivers with the extension do not answer.
  clGetDeviceInfo(device, CL_DEVICE_HALF_FP_CONFIG, sizeof(config), &config, nullptr);
  return (config & kNeeded) == kNeeded;
}

std::string subgroup_language(cl_device_id device) {
  if (has_extension(device, "cl_intel_subgroups")) return "CL1.2";
  if (!has_extension(device, "cl_khr_subgroups")) return "";
  if (text_property(device, CL_DEVICE_VERSION).starts_with("OpenCL 3")) return "CL3.0";
  return text_property(device, CL_DEVICE_OPENCL_C_VERSION).starts_with("OpenCL C 2") ? "CL2.0" : "";
}

bool is_usable(cl_device_id device) {
  const bool has_long = text_property(device, CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
                        has_extension(device, "cles_khr_int64");
  const std::string version = text_property(device, CL_DEVICE_VERSION);
  // An embedded device may lack these.
  constexpr cl_device_fp_config kNeeded = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
  const auto single = property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  return has_long && (single & kNeeded) == kNeeded && !version.starts_with("OpenCL 1.0") &&
         !version.starts_with("OpenCL 1.1") && property<cl_bool>(device, CL_DEVICE_AVAILABLE) &&
         property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) &&
         property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE);
}

Traits traits_of(cl_platform_id platform, cl_device_id device) {
  const auto single = property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  std::vector<std::size_t> items(property<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, items.size() * sizeof(items[0]),
                        items.data(), nullptr),
        "a query");
  const std::size_t group = std::min(
      {property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), items.at(0), kLargestGroup});
  const cl_uint lanes =
      std::clamp(property<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 4U, 16U);
  // OpenCL has no query for registers.
  constexpr cl_uint kAmd = 0x1002, kNvidia = 0x10DE;
  const auto vendor = property<cl_uint>(device, CL_DEVICE_VENDOR_ID);
  return {.name = text_property(device, CL_DEVICE_NAME),
          .driver = cat(ask_text(clGetPlatformInfo, platform, CL_PLATFORM_VERSION), ", driver ",
                        text_property(device, CL_DRIVER_VERSION)),
          .is_gpu = (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
          .has_double = property<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
          .has_half = has_half(device),
          .subgroup_language = subgroup_language(device),
          .has_exact_division = (single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
          .has_subnormals = (single & CL_FP_DENORM) != 0,
          .vector_lanes = static_cast<int>(std::bit_floor(lanes)),
          .compute_units = static_cast<int>(property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
          .registers = vendor == kAmd || vendor == kNvidia ? 256 : 128,
          .max_group = static_cast<int>(std::bit_floor(group)),
          .local_bytes = property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE),
          .argument_bytes = property<std::size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE),
          .max_allocation = property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          .memory_bytes = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)};
}

// Empty on any failure: with no platform, or no device, OpenCL reports an error.
template <class T, class Query, class... Keys>
std::vector<T> list(Query query, Keys... keys) {
  cl_uint count = 0;
  if (query(keys..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<T> found(count);
  if (query(keys..., count, found.data(), nullptr) != CL_SUCCESS) return {};
  return found;
}

struct Entry {
  cl_device_id device;
  Traits traits;
  std::unique_ptr<Context> context = nullptr;
};

class Registry {
 public:
  static Registry& get() {
    static runtime::Immortal<Registry> instance;
    return instance.value;
  }

  int size() {
    const std::scoped_lock lock(mutex_);
    return static_cast<int>(entries().size());
  }

  const Traits& traits(int number) {
    const std::scoped_lock lock(mutex_);
    return entries().at(number).traits;
  }

  Context& open(int number) {
    require_driver();
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries().at(number);
    if (!entry.context) entry.context = std::make_unique<Context>(entry.device, entry.traits);
    return *entry.context;
  }

  int add_variant(int number, Traits traits) {
    const std::scoped_lock lock(mutex_);
    entries_.push_back({entries().at(number).device, std::move(traits)});
    return static_cast<int>(entries_.size()) - 1;
  }

  std::vector<Context*> open_contexts() {
    const std::scoped_lock lock(mutex_);
    std::vector<Context*> contexts;
    for (const Entry& entry : entries_) {
      if (entry.context) contexts.push_back(entry.context.get());
    }
    return contexts;
  }

 private:
  std::deque<Entry>& entries() {
    if (has_searched_) return entries_;
    entries_.clear();  // Of a search that ran out of memory.
    pthread_atfork(nullptr, nullptr, [] { set_driver_state(Driver::Forked); });
    for (cl_platform_id platform : list<cl_platform_id>(clGetPlatformIDs)) {
      for (cl_device_id device : list<cl_device_id>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
        try {
          if (is_usable(device)) entries_.push_back({device, traits_of(platform, device)});
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
          // One broken driver must not hide the devices of the others.
        }
      }
    }
    std::ranges::stable_partition(entries_, [](const Entry& entry) { return entry.traits.is_gpu; });
    has_searched_ = true;
    return entries_;
  }

  std::mutex mutex_;
  bool has_searched_ = false;
  std::deque<Entry> entries_;
};

// A driver that is still compiling or running a kernel crashes when its globals are destroyed. It
// makes those at any time, so no global of ours is sure to be destroyed before them; but the
// main thread's thread-local objects are. The driver has those too, so the first drain is the last
// call.
struct Drain {
  bool is_global = false;

  ~Drain() {
    if (!is_global && syscall(SYS_gettid) != getpid()) return;
    for (Context* context : Registry::get().open_contexts()) context->drain();
    if (has_driver()) set_driver_state(Driver::Exiting);
  }
};

}  // namespace

std::string Traits::description() const {
  return cat(name, is_gpu ? "; GPU, " : "; CPU, ", compute_units, " units, ",
             format_bytes(memory_bytes), has_double ? "" : ", no float64",
             has_half ? ", float16 arithmetic" : "", has_subgroups() ? ", subgroups" : "",
             has_subnormals ? "" : ", flushes subnormals", "; ", driver);
}

// Without -w, PoCL prints a count of warnings.
std::string Traits::build_options() const {
  const bool is_newer = has_subgroups() && subgroup_language != "CL1.2";
  return cat("-w -cl-std=", is_newer ? subgroup_language + " -cl-uniform-work-group-size" : "CL1.2",
             has_exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

int device_count() { return Registry::get().size(); }
const Traits& traits(int device) { return Registry::get().traits(device); }
int add_variant(int device, Traits traits) {
  return Registry::get().add_variant(device, std::move(traits));
}

Context& context(int device) {
  Context& opened = Registry::get().open(device);
  static const Drain at_exit{true};
  thread_local const Drain before_globals_die;
  return opened;
}

runtime::Accelerator& accelerator(int device) { return context(device); }

std::vector<runtime::Pool*> pools() {
  const std::vector<Context*> contexts = Registry::get().open_contexts();
  return {contexts.begin(), contexts.end()};
}

void clear_kernel_caches() {
  for (Context* open : Registry::get().open_contexts()) open->kernels().clear();
}

}  // namespace lazuli::ocl
