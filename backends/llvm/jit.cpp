#include "backends/llvm/jit.hpp"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/TargetSelect.h>
#include <sleef.h>

#include <functional>
#include <mutex>

#include "backends/llvm/backend.hpp"
#include "backends/llvm/codegen.hpp"
#include "backends/llvm/emit.hpp"
#include "runtime/cache.hpp"
#include "runtime/counters.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::jit {
namespace {

constexpr std::size_t kMaxCachedKernels = 1024;
constexpr std::size_t kMaxCachedWords = std::size_t{1} << 20;

void check(llvm::Error error) {
  if (error) Site{"llvm"}.fail(llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

class LoadedCode final : public Code {
 public:
  explicit LoadedCode(llvm::orc::ResourceTrackerSP tracker) : tracker_(std::move(tracker)) {}
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode() override { llvm::consumeError(tracker_->remove()); }

  void add_function(void* address) { addresses_.push_back(address); }
  [[nodiscard]] const llvm::orc::ResourceTrackerSP& tracker() const { return tracker_; }

 private:
  [[nodiscard]] void* address(std::size_t number) const override { return addresses_[number]; }

  llvm::orc::ResourceTrackerSP tracker_;
  std::vector<void*> addresses_;
};

using Emit = std::function<void(llvm::Module& module, const Host& host, const std::string& name,
                                std::size_t number)>;

class Session {
 public:
  Session() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    auto target = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
    // The IR is already vectorised and hoisted, so no IR pass runs, and code generation is light.
    target.setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
    target.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
    target.setRelocationModel(llvm::Reloc::PIC_);
    target.setCodeModel(llvm::CodeModel::Small);
    machine_ = checked(target.createTargetMachine());
    host_ = describe_host(*machine_);
    jit_ = checked(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(target).create());
    // Failures come back from the lookup. Without this, they would be printed as well.
    jit_->getExecutionSession().setErrorReporter(llvm::consumeError);

    // The process's own symbols lack SLEEF's if lazuli was loaded as a plug-in.
    Dl_info sleef{};
    dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &sleef);
    jit_->getMainJITDylib().addGenerator(checked(llvm::orc::DynamicLibrarySearchGenerator::Load(
        sleef.dli_fname, jit_->getDataLayout().getGlobalPrefix())));
  }

  [[nodiscard]] const Host& host() const { return host_; }
  runtime::Cache<Code>& cache() { return cache_; }

  std::shared_ptr<const Code> find_or_compile(runtime::KeyView key, std::size_t functions,
                                              const Emit& emit) {
    if (auto code = cache_.find(key)) return code;
    const std::scoped_lock lock(mutex_);  // A TargetMachine compiles one module at a time.
    return cache_.find_or_make(key, [&] { return compile(functions, emit); });
  }

 private:
  static Host describe_host(const llvm::TargetMachine& machine) {
    if (!machine.getTargetTriple().isX86()) return {16, true, ""};
    const llvm::MCSubtargetInfo& cpu = *machine.getMCSubtargetInfo();
    if (cpu.checkFeatures("+avx512f,+avx512bw,+avx512dq,+avx512vl")) return {64, true, "avx512f"};
    if (cpu.checkFeatures("+avx2,+fma")) return {32, true, "avx2"};
    return {16, false, ""};
  }

  std::shared_ptr<const Code> compile(std::size_t functions, const Emit& emit) {
    const runtime::TimedEvent event(runtime::counters.compiles);
    const std::string stem = cat("lazuli_kernel", modules_++, '_');
    llvm::LLVMContext context;
    llvm::Module module(stem, context);
    module.setDataLayout(machine_->createDataLayout());
    module.setTargetTriple(machine_->getTargetTriple().str());
    for (std::size_t i = 0; i < functions; ++i) emit(module, host_, cat(stem, i), i);

    auto code = std::make_shared<LoadedCode>(jit_->getMainJITDylib().createResourceTracker());
    check(jit_->addObjectFile(
        code->tracker(), llvm::MemoryBuffer::getMemBufferCopy(generate_object(*machine_, module))));
    for (std::size_t i = 0; i < functions; ++i) {
      code->add_function(checked(jit_->lookup(cat(stem, i))).toPtr<void*>());
    }
    jit_->getExecutionSession().getSymbolStringPool()->clearDeadEntries();
    return code;
  }

  std::mutex mutex_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  Host host_;
  std::uint64_t modules_ = 0;
  runtime::Cache<Code> cache_{kMaxCachedKernels, kMaxCachedWords};
};

Session& session() {
  static runtime::Immortal<Session> instance;
  return instance.value;
}

// Everything that the generated code depends on.
runtime::Key key_of(std::span<const Stage> stages) {
  runtime::Key key;
  const auto put = [&](auto... fields) { (key.push_back(static_cast<std::int64_t>(fields)), ...); };
  for (const Stage& stage : stages) {
    put(stage.operands.size(), stage.instrs.size(), stage.stores.size(), stage.accumulations.size(),
        stage.prefetches.size(), stage.is_minor, stage.can_stream);
    for (const Prefetch& next : stage.prefetches) put(next.operand, next.dtype);
    for (const Variation variation : stage.operands) put(variation);
    for (const ir::Instr& instr : stage.instrs) {
      put(instr.kind, instr.dtype, instr.op, instr.access, instr.bits);
      for (const ir::InstrId arg : instr.args) put(arg);
    }
    for (const ir::Store& store : stage.stores) put(store.value, store.access);
    for (const Accumulation& sum : stage.accumulations) {
      put(sum.value, sum.reduction, sum.dtype, sum.operand);
    }
  }
  return key;
}

}  // namespace

int vector_bytes() { return session().host().vector_bytes; }

std::shared_ptr<const Code> compile_stages(std::span<const Stage> stages) {
  return session().find_or_compile(
      key_of(stages), stages.size(),
      [&](llvm::Module& module, const Host& host, const std::string& name, std::size_t number) {
        emit_stage(module, host, name, stages[number]);
      });
}

std::shared_ptr<const Code> compile_block(DType dtype) {
  return session().find_or_compile(
      runtime::Key{static_cast<std::int64_t>(dtype)}, 1,
      [&](llvm::Module& module, const Host& host, const std::string& name, std::size_t) {
        emit_block(module, host, name, dtype);
      });
}

void clear_kernel_cache() { session().cache().clear(); }

}  // namespace lazuli::jit
