// Generates machine code for the host's CPU with LLVM's OrcJIT, and caches it. This header needs
// none of LLVM's.
#pragma once

#include <string>

#include "backends/cpu/code_generator.hpp"

namespace lazuli::jit {

// LLVM starts with the first call that needs it.
const cpu::CodeGenerator& code_generator();

// With the CPU that it generates code for.
std::string version();

// Code is freed once the plans that use it are gone too.
void clear_kernel_cache();

}  // namespace lazuli::jit
