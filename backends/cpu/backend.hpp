// Chooses how the CPU runs each step, and makes its kernel.
#pragma once

#include <memory>

#include "backends/cpu/code_generator.hpp"
#include "backends/cpu/library.hpp"
#include "backends/cpu/preference.hpp"
#include "runtime/backend.hpp"

namespace lazuli::cpu {

// `library` may be null.
std::unique_ptr<runtime::Backend> make_backend(const CodeGenerator& generator,
                                               const Library* library, int threads,
                                               const ir::Thresholds& thresholds,
                                               Preference preference);

}  // namespace lazuli::cpu
