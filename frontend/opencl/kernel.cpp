// A kernel that the user wrote in OpenCL C, and the check of its arguments.
#include "frontend/opencl/state.hpp"
#include "lazuli/error.hpp"

namespace lazuli::opencl {

using namespace frontend;

namespace {

// Bytes may stand for anything, and integers of one size for each other.
bool is_mistaken_for(DType given, DType declared) {
  if (itemsize(given) <= 1 || itemsize(declared) <= 1) return false;
  return itemsize(given) != itemsize(declared) || is_floating(given) != is_floating(declared) ||
         is_complex(given) != is_complex(declared);
}

std::shared_ptr<KernelState> new_kernel(Device device, const std::string& source,
                                        const std::string& name, const std::string& options) {
  const Operation operation("opencl::Kernel", kNowhere);
  return std::make_shared<KernelState>(
      device, ocl::Program::build_for_user(context_of(device), source, options).function(name));
}

}  // namespace

Kernel::Kernel(Device device, const std::string& source, const std::string& name,
               const std::string& options)
    : Resource(new_kernel(device, source, name, options)) {}

void Kernel::set_arguments(const std::vector<Argument>& arguments) {
  using Kind = ocl::Function::Parameter::Kind;
  const Operation operation("Kernel::set_args", kNowhere);
  const auto state = state_of(*this);
  const std::scoped_lock lock(state->mutex);
  if (arguments.size() != state->parameters.size()) {
    fail("the kernel takes ", state->parameters.size(), " arguments, not ", arguments.size());
  }
  state->has_arguments = false;
  state->buffers.clear();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto& [buffer, value, bytes, dtype] = arguments[i];
    const Kind kind = state->parameters[i].kind;
    const std::string parameter = cat("argument ", i, " (", state->parameters[i].declaration, ')');
    if (kind == Kind::Value   ? value == nullptr
        : kind == Kind::Local ? buffer != nullptr || value != nullptr
                              : buffer == nullptr) {
      fail(parameter, " must be ",
           kind == Kind::Value   ? "a plain value"
           : kind == Kind::Local ? "LocalMemory"
                                 : "a Buffer");
    }
    if (const DType declared = state->parameters[i].dtype; is_mistaken_for(dtype, declared)) {
      fail(parameter, " cannot take ", dtype);
    }
    if (buffer == nullptr) {
      try {
        state->function.set_argument(i, bytes, value);
      } catch (const Error& error) {
        fail(parameter, " cannot take a value of ", bytes, " bytes; ", error.what());
      }
      continue;
    }
    const auto bound = state_of(*buffer);
    require_same(state->device, bound->device, "buffer");
    if (bound->is_borrowed && kind != Kind::ConstantBuffer)
      fail(parameter,
           " is borrowed from an array, which never changes; declare the parameter const");
    state->function.set_argument(i, bound->memory());
    state->buffers.push_back(*buffer);
  }
  state->has_arguments = true;
}

_cl_kernel* Kernel::handle() const {
  const Operation operation("Kernel::handle", kNowhere);
  return state_of(*this)->function.handle();
}

}  // namespace lazuli::opencl
