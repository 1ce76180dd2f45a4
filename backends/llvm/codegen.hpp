// From an LLVM module to an object file, with as few of LLVM's passes as good code needs.
#pragma once

#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace lazuli::jit {

std::string generate_object(llvm::TargetMachine& machine, llvm::Module& module);

}  // namespace lazuli::jit
