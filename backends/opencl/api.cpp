#include <atomic>

#include "backends/opencl/cl.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"

namespace lazuli::ocl {
namespace {

constinit std::atomic<Driver> driver{Driver::Usable};

template <class T>
std::shared_ptr<T> own(T* handle, cl_int (*release)(T*)) {
  return {handle, [release](T* released) {
            if (released != nullptr && has_driver()) release(released);
          }};
}

// Those that a user's own kernel, or the state of the device, can cause.
std::string_view meaning(int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE: return ", the device is not available";
    case CL_OUT_OF_RESOURCES:
      return ", the device is out of resources, or a kernel made a wild access";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
      return ", a command that it waited for has failed";
    case CL_INVALID_CONTEXT: return ", its arguments belong to different devices";
    case CL_INVALID_ARG_SIZE: return ", an argument does not have the size of its parameter";
    case CL_INVALID_WORK_GROUP_SIZE:
      return ", the local size is too large, does not divide the global size, or is not the one "
             "that the kernel requires";
    case CL_INVALID_WORK_ITEM_SIZE: return ", the local size is too large";
    default: return "";
  }
}

}  // namespace

std::shared_ptr<_cl_command_queue> own(cl_command_queue queue) {
  return own(queue, clReleaseCommandQueue);
}
std::shared_ptr<_cl_kernel> own(cl_kernel kernel) { return own(kernel, clReleaseKernel); }
std::shared_ptr<_cl_program> own(cl_program program) { return own(program, clReleaseProgram); }

bool is_out_of_memory(int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
}

void check(int status, std::string_view call) {
  if (status == CL_SUCCESS) return;
  const std::string message = cat("OpenCL: ", call, " failed with status ", status);
  if (is_out_of_memory(status)) throw OutOfMemory(message + ", out of memory", 0);
  throw Error(cat(message, meaning(status)));
}

void set_driver_state(Driver state) { driver = state; }
bool has_driver() { return driver.load(std::memory_order_relaxed) == Driver::Usable; }

void require_driver() {
  if (has_driver()) return;
  throw Error(driver == Driver::Forked
                  ? "OpenCL: this process was forked after its parent had used OpenCL, whose "
                    "drivers do not survive that; fork before the first use, or start a new program"
                  : "OpenCL: the process is exiting, and the driver may be gone; read arrays "
                    "before main returns");
}

}  // namespace lazuli::ocl
