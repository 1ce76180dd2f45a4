#include "backends/opencl/program.hpp"

#include <algorithm>
#include <sstream>

#include "backends/opencl/cl.hpp"
#include "backends/opencl/vectors.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/disk_cache.hpp"

namespace lazuli::ocl {
namespace {

using runtime::DiskCache;

// The source stands for the version of the generator.
std::string disk_key(const Traits& traits, const std::string& source) {
  return cat(traits.name, '\n', traits.driver, '\n', traits.build_options(), '\n', source);
}

std::string numbered(const std::string& source) {
  std::istringstream lines(source);
  std::string text;
  int number = 0;
  for (std::string line; std::getline(lines, line);) text += cat(++number, " | ", line, '\n');
  return text;
}

DType number_type(const std::string& name) {
  for (const DType dtype : all_dtypes()) {
    if (!ir::is_half(dtype) && !is_complex(dtype) &&
        (name == memory_type(dtype) || name == memory_type(dtype) + '*'))
      return dtype;
  }
  return DType::Unknown;
}

// Empty if the driver gives none.
std::string binary_of(cl_program program) {
  std::string binary(ask<std::size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* place = binary.data();
  const bool has_binary =
      !binary.empty() && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(place),
                                          static_cast<void*>(&place), nullptr) == CL_SUCCESS;
  return has_binary ? binary : "";
}

}  // namespace

void Function::set_argument(std::size_t position, std::size_t bytes, const void* value) const {
  require_driver();
  check(clSetKernelArg(handle(), static_cast<cl_uint>(position), bytes, value), "clSetKernelArg");
}

void Function::set_argument(std::size_t position, cl_mem memory) const {
  set_argument(position, sizeof(cl_mem), static_cast<const void*>(&memory));
}

std::size_t Function::max_group(const Context& context) const {
  return ask<std::size_t>(clGetKernelWorkGroupInfo, handle(), context.device(),
                          CL_KERNEL_WORK_GROUP_SIZE);
}

std::vector<Function::Parameter> Function::parameters() const {
  using Kind = Parameter::Kind;
  std::vector<Parameter> all;
  for (cl_uint i = 0; i < ask<cl_uint>(clGetKernelInfo, handle(), CL_KERNEL_NUM_ARGS); ++i) {
    const auto space = ask<cl_kernel_arg_address_qualifier>(clGetKernelArgInfo, handle(), i,
                                                            CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    const auto qualifiers = ask<cl_kernel_arg_type_qualifier>(clGetKernelArgInfo, handle(), i,
                                                              CL_KERNEL_ARG_TYPE_QUALIFIER);
    const bool is_constant =
        space == CL_KERNEL_ARG_ADDRESS_CONSTANT || (qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0;
    const std::string type = ask_text(clGetKernelArgInfo, handle(), i, CL_KERNEL_ARG_TYPE_NAME);
    all.push_back({space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? Kind::Value
                   : space == CL_KERNEL_ARG_ADDRESS_LOCAL ? Kind::Local
                   : is_constant                          ? Kind::ConstantBuffer
                                                          : Kind::Buffer,
                   cat(type, ' ', ask_text(clGetKernelArgInfo, handle(), i, CL_KERNEL_ARG_NAME)),
                   number_type(type)});
  }
  return all;
}

Program Program::build(const Context& context, const std::string& source,
                       const std::string& options) {
  require_driver();
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  auto program = own(clCreateProgramWithSource(context.handle(), 1, &text, nullptr, &status));
  check(status, "clCreateProgramWithSource");
  status = clBuildProgram(program.get(), 0, nullptr, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE || status == CL_INVALID_BUILD_OPTIONS) {
    throw Error(
        cat("OpenCL: ", context.traits().name, " cannot build a program with the options \"",
            options, "\".\nThe log:\n",
            ask_text(clGetProgramBuildInfo, program.get(), context.device(), CL_PROGRAM_BUILD_LOG),
            "\nThe source:\n", numbered(source)));
  }
  check(status, "clBuildProgram");
  return Program(std::move(program));
}

Program Program::build_generated(const Context& context, const std::string& source) {
  Program program = build(context, source, context.traits().build_options());
  if (DiskCache::of_user().is_writable()) {
    const std::string binary = binary_of(program.handle_.get());
    if (!binary.empty()) DiskCache::of_user().insert(disk_key(context.traits(), source), binary);
  }
  return program;
}

std::optional<Program> Program::find_generated(const Context& context, const std::string& source) {
  require_driver();
  const std::optional<std::string> binary =
      DiskCache::of_user().find(disk_key(context.traits(), source));
  if (!binary) return std::nullopt;
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
  const std::size_t size = binary->size();
  cl_device_id device = context.device();
  auto program =
      own(clCreateProgramWithBinary(context.handle(), 1, &device, &size, &bytes, nullptr, nullptr));
  const std::string options = context.traits().build_options();
  if (!program ||
      clBuildProgram(program.get(), 0, nullptr, options.c_str(), nullptr, nullptr) != CL_SUCCESS)
    return std::nullopt;
  return Program(std::move(program));
}

Program Program::build_for_user(const Context& context, const std::string& source,
                                const std::string& options) {
  return build(context, source, cat("-cl-kernel-arg-info", options.empty() ? "" : " ", options));
}

Function Program::function(const std::string& name) const {
  cl_int status = CL_SUCCESS;
  auto kernel = own(clCreateKernel(handle_.get(), name.c_str(), &status));
  if (status == CL_INVALID_KERNEL_NAME) {
    throw Error(cat("OpenCL: the source has no kernel \"", name, "\"; its kernels are \"",
                    ask_text(clGetProgramInfo, handle_.get(), CL_PROGRAM_KERNEL_NAMES), '"'));
  }
  check(status, "clCreateKernel");
  return Function(std::move(kernel));
}

}  // namespace lazuli::ocl
