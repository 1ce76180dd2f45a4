#include "backends/llvm/symbols.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ExecutionEngine/Orc/Debugging/DebuggerSupport.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "ir/message.hpp"

namespace lazuli::jit {
namespace {

namespace orc = llvm::orc;

bool is_being_debugged() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "TracerPid:") return status >> word && word != "0";
  }
  return false;
}

// perf looks for the functions of a JIT in /tmp/perf-PID.map.
class PerfMap final : public orc::ObjectLinkingLayer::Plugin {
 public:
  void modifyPassConfig(orc::MaterializationResponsibility& /*work*/,
                        llvm::jitlink::LinkGraph& /*graph*/,
                        llvm::jitlink::PassConfiguration& passes) override {
    passes.PostFixupPasses.emplace_back([](llvm::jitlink::LinkGraph& graph) {
      std::ofstream map(cat("/tmp/perf-", getpid(), ".map"), std::ios::app);
      for (const llvm::jitlink::Symbol* symbol : graph.defined_symbols()) {
        if (!symbol->isCallable() || !symbol->hasName()) continue;
        map << cat(llvm::utohexstr(symbol->getAddress().getValue()), ' ',
                   llvm::utohexstr(symbol->getSize()), ' ', symbol->getName().str(), '\n');
      }
      return llvm::Error::success();
    });
  }
  llvm::Error notifyFailed(orc::MaterializationResponsibility& /*work*/) override {
    return llvm::Error::success();
  }
  llvm::Error notifyRemovingResources(orc::JITDylib& /*library*/,
                                      orc::ResourceKey /*key*/) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib& /*library*/, orc::ResourceKey /*to*/,
                                   orc::ResourceKey /*from*/) override {}
};

}  // namespace

void publish_symbols_if_wanted(orc::LLJIT& jit) {
  const char* setting = std::getenv("LAZULI_JIT_SYMBOLS");
  const bool is_asked = setting != nullptr && std::string_view(setting) == "1";
  auto* linker = llvm::dyn_cast<orc::ObjectLinkingLayer>(&jit.getObjLinkingLayer());
  // perf sets this variable for the programs that it starts.
  if (linker != nullptr && (is_asked || std::getenv("PERF_BUILDID_DIR") != nullptr)) {
    linker->addPlugin(std::make_unique<PerfMap>());
  }
  if (is_asked || is_being_debugged()) llvm::consumeError(orc::enableDebuggerSupport(jit));
}

}  // namespace lazuli::jit
