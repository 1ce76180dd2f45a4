// OpenCL's handles as shared pointers, and its statuses as exceptions. Headers name the handles by
// the structs that they point to, so that only a few files include OpenCL's own header.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_event;
struct _cl_kernel;
struct _cl_mem;
struct _cl_program;

namespace lazuli::ocl {

using Event = std::shared_ptr<_cl_event>;

// Each takes over one reference.
std::shared_ptr<_cl_command_queue> own(_cl_command_queue* queue);
std::shared_ptr<_cl_kernel> own(_cl_kernel* kernel);
std::shared_ptr<_cl_program> own(_cl_program* program);

bool is_out_of_memory(int status);
// Throws, unless the status is success. `call` is the name of the function that returned it.
void check(int status, std::string_view call);

// A driver's threads do not survive a fork, and its globals may die before those of the program.
// From then on handles are abandoned, and `require_driver` throws.
enum class Driver : std::uint8_t { Usable, Forked, Exiting };
void set_driver_state(Driver state);
bool has_driver();
void require_driver();

}  // namespace lazuli::ocl
