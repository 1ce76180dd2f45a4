// From an LLVM module to machine code, with as few of LLVM's passes as good code needs.
#pragma once

#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace lazuli::jit {

enum class Output : bool { Object, Assembly };

std::string generate_code(llvm::TargetMachine& machine, llvm::Module& module, Output output);

}  // namespace lazuli::jit
