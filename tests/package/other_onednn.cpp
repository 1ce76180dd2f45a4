// Stands for another library's build of oneDNN, which lazuli must never call.
#include <cstdlib>

extern "C" void dnnl_engine_create() { std::abort(); }
extern "C" void dnnl_primitive_execute() { std::abort(); }
