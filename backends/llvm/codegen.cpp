#include "backends/llvm/codegen.hpp"

#include <llvm/ADT/SmallString.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <array>
#include <memory>

#include "ir/message.hpp"

namespace lazuli::jit {
namespace {

// Optimisations that cost compile time and find nothing to do, or do harm: stages come with their
// invariants hoisted, one induction variable to a loop, and their vectors interleaved.
constexpr auto kSkippedPasses = std::to_array<std::string_view>({
    // On IR.
    "canon-freeze",
    "codegenprepare",
    "consthoist",
    "expand-memcmp",
    "interleaved-access",
    "loop-reduce",
    "mergeicmps",
    "partially-inline-libcalls",
    "replace-with-veclib",
    "tlshoist",
    "x86-partial-reduction",
    // Before register allocation. Hoisting constants would only have them spilled.
    "early-ifcvt",
    "early-machinelicm",
    "early-tailduplication",
    "lrshrink",
    "machine-combiner",
    "machine-cse",
    "machine-scheduler",
    "machine-sink",
    "opt-phis",
    "stack-coloring",
    "x86-avoid-SFB",
    "x86-cmov-conversion",
    "x86-optimize-LEAs",
    // After it.
    "branch-folder",
    "break-false-deps",
    "machine-cp",
    "machine-latecleanup",
    "machinelicm",
    "post-RA-sched",
    "postra-machine-sink",
    "shrink-wrap",
    "stack-frame-layout",
    "tailduplication",
    "x86-execution-domain-fix",
    "x86-fixup-LEAs",
    "x86-fixup-bw-insts",
    "x86-fixup-vector-constants",
});

// LLVM's own switches for these passes are global, and the process may have other users of LLVM.
class LeanPassManager final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* about = llvm::Pass::lookupPassInfo(pass->getPassID());
    const std::string_view name = about != nullptr ? about->getPassArgument() : "";
    if (std::ranges::find(kSkippedPasses, name) == kSkippedPasses.end()) {
      PassManager::add(owned.release());
    }
  }
};

}  // namespace

std::string generate_code(llvm::TargetMachine& machine, llvm::Module& module, Output output) {
  llvm::SmallString<4096> bytes;
  llvm::raw_svector_ostream stream(bytes);
  LeanPassManager passes;
  const auto type = output == Output::Object ? llvm::CodeGenFileType::ObjectFile
                                             : llvm::CodeGenFileType::AssemblyFile;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) {
    Site{"llvm"}.fail("it cannot generate code for this CPU");
  }
  passes.run(module);
  return std::string(bytes);
}

}  // namespace lazuli::jit
