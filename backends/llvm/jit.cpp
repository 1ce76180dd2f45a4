#include "backends/llvm/jit.hpp"

#include <dlfcn.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/TargetSelect.h>
#include <sleef.h>

#include <functional>
#include <mutex>

#include "backends/llvm/codegen.hpp"
#include "backends/llvm/emit.hpp"
#include "backends/llvm/symbols.hpp"
#include "ir/key.hpp"
#include "ir/print.hpp"
#include "runtime/cache.hpp"
#include "runtime/counters.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::jit {
namespace {

using cpu::Code;

constexpr std::size_t kMaxCachedKernels = 1024;
constexpr std::size_t kMaxCachedBytes = std::size_t{32} << 20;
// Besides its object file: the rest of its pages, and what ORC knows about it.
constexpr std::size_t kLibraryBytes = std::size_t{16} << 10;

thread_local std::string reported;

void check(llvm::Error error) {
  if (error) Site{"llvm"}.fail(llvm::toString(std::move(error)), std::exchange(reported, {}));
}

template <class T>
T checked(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

// Each has a library of its own, since the names of functions are not unique.
class LoadedCode final : public Code {
 public:
  LoadedCode(llvm::orc::JITDylib& library, std::size_t object_bytes)
      : Code(object_bytes + kLibraryBytes), library_(library) {}
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode() override {
    llvm::consumeError(library_.getExecutionSession().removeJITDylib(library_));
  }

  void add_function(void* address) { addresses_.push_back(address); }

 private:
  [[nodiscard]] void* address(std::size_t number) const override { return addresses_[number]; }

  llvm::orc::JITDylib& library_;
  std::vector<void*> addresses_;
};

// The functions of one kernel.
struct Functions {
  std::vector<std::string> names;  // They say what it does. Other kernels may have the same.
  std::function<void(llvm::Module& module, const Host& host, const std::string& name,
                     std::size_t number)>
      emit;
};

llvm::orc::JITTargetMachineBuilder host_target() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto target = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
  // The features come from a hash table, and must be in one order to be part of a key.
  std::vector<std::string> features = target.getFeatures().getFeatures();
  std::ranges::sort(features);
  target.setFeatures(llvm::join(features, ","));
  if (const char* limit = std::getenv("LAZULI_MAX_CPU_ISA"); limit != nullptr && *limit != '\0') {
    const std::string_view name = limit;
    if (name != "avx2" && name != "avx2_vnni")
      Site{"LAZULI_MAX_CPU_ISA"}.fail('"', limit, "\" is neither avx2 nor avx2_vnni");
    if (name == "avx2") target.getFeatures().AddFeature("avxvnni", false);
    target.getFeatures().AddFeature("avx512f", false);
  }
  // The IR is already vectorised and hoisted, so no IR pass runs, and code generation is light.
  target.setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
  target.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  target.getOptions().MCOptions.AsmVerbose = true;
  target.setRelocationModel(llvm::Reloc::PIC_);
  target.setCodeModel(llvm::CodeModel::Small);
  return target;
}

class Session {
 public:
  Session()
      : target_(host_target()),
        machine_(checked(target_.createTargetMachine())),
        jit_(checked(llvm::orc::LLJITBuilder()
                         .setJITTargetMachineBuilder(target_)
                         .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                         .create())),
        host_(describe_host(*machine_)) {
    // By default the cause of a failure is printed, and the lookup only names the symbol. ORC links
    // on the thread that looks up, so that thread can add the cause to its error.
    jit_->getExecutionSession().setErrorReporter(
        [](llvm::Error error) { reported = ": " + llvm::toString(std::move(error)); });

    publish_symbols_if_wanted(*jit_);

    // The process's own symbols lack SLEEF's if lazuli was loaded as a plug-in.
    Dl_info sleef{};
    if (dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &sleef) == 0)
      internal_error("SLEEF is in no loaded library");
    jit_->getMainJITDylib().addGenerator(checked(llvm::orc::DynamicLibrarySearchGenerator::Load(
        sleef.dli_fname, jit_->getDataLayout().getGlobalPrefix())));
  }

  [[nodiscard]] const Host& host() const { return host_; }
  runtime::Cache<Code>& cache() { return cache_; }

  [[nodiscard]] std::string cpu_name() const { return machine_->getTargetCPU().str(); }

  template <class MakeFunctions>
  std::shared_ptr<const Code> find_or_compile(runtime::KeyView key, MakeFunctions make_functions) {
    if (auto code = cache_.find(key)) return code;
    // Threads that want the same kernel wait for one of them to compile it.
    const std::scoped_lock lock(compiling_[ir::hash_words(key) % compiling_.size()]);
    return cache_.find_or_make(key, [&] { return compile(make_functions()); });
  }

  std::string print(const Functions& functions, runtime::CodeForm form) {
    if (form == runtime::CodeForm::OpenCl) return "";
    llvm::LLVMContext context;
    llvm::Module module("lazuli", context);
    fill(module, functions);
    if (form == runtime::CodeForm::Assembly) return generate(module, Output::Assembly);
    std::string text;
    llvm::raw_string_ostream(text) << module;
    return text;
  }

 private:
  static Host describe_host(const llvm::TargetMachine& machine) {
    if (!machine.getTargetTriple().isX86()) return {16, true, ""};
    const llvm::MCSubtargetInfo& cpu = *machine.getMCSubtargetInfo();
    const bool gathers = cpu.checkFeatures("+fast-gather");
    if (cpu.checkFeatures("+avx512f,+avx512bw,+avx512dq,+avx512vl"))
      return {64, true, "avx512f", cpu.checkFeatures("+avx512vnni"), gathers};
    if (cpu.checkFeatures("+avx2,+fma"))
      return {32, true, "avx2", cpu.checkFeatures("+avxvnni"), gathers};
    return {16, false, "sse2"};
  }

  // Returns the symbol of each function.
  std::vector<std::string> fill(llvm::Module& module, const Functions& functions) const {
    module.setDataLayout(machine_->createDataLayout());
    module.setTargetTriple(machine_->getTargetTriple().str());
    std::vector<std::string> symbols;
    for (std::size_t i = 0; i < functions.names.size(); ++i) {
      functions.emit(module, host_, symbols.emplace_back("lazuli_" + functions.names[i]), i);
    }
    return symbols;
  }

  // A TargetMachine compiles one module at a time, so there is one for each thread that is at it.
  std::string generate(llvm::Module& module, Output output) {
    std::unique_lock lock(mutex_);
    if (idle_machines_.empty()) idle_machines_.push_back(checked(target_.createTargetMachine()));
    std::unique_ptr<llvm::TargetMachine> machine = std::move(idle_machines_.back());
    idle_machines_.pop_back();
    lock.unlock();
    std::string code = generate_code(*machine, module, output);
    lock.lock();
    idle_machines_.push_back(std::move(machine));
    return code;
  }

  // Writing the IR is quick, and its digest stands for every version of the generators.
  [[nodiscard]] std::string disk_key(const llvm::Module& module) const {
    std::string bitcode;
    llvm::raw_string_ostream stream(bitcode);
    llvm::WriteBitcodeToFile(module, stream);
    return cat("llvm " LLVM_VERSION_STRING " ", cpu_name(), ' ',
               machine_->getTargetFeatureString().str(), ' ',
               llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bitcode))));
  }

  std::shared_ptr<const Code> compile(const Functions& functions) {
    const runtime::Clock::time_point start = runtime::Clock::now();
    llvm::LLVMContext context;
    llvm::Module module("lazuli", context);
    const std::vector<std::string> symbols = fill(module, functions);
    const std::string key = disk_key(module);
    std::optional<std::string> object = runtime::DiskCache::of_user().find(key);
    if (!object) {
      object = generate(module, Output::Object);
      runtime::DiskCache::of_user().insert(key, *object);
      runtime::counters.compiles.add();
    }
    std::shared_ptr<const Code> code = load(*object, symbols);
    runtime::counters.compiles.add_time(start);
    runtime::Recording::add(runtime::kCompileEvent, "llvm", runtime::since(start));
    return code;
  }

  std::shared_ptr<const Code> load(const std::string& object,
                                   const std::vector<std::string>& symbols) {
    const std::scoped_lock lock(mutex_);
    llvm::orc::JITDylib& library =
        jit_->getExecutionSession().createBareJITDylib(cat(libraries_++));
    auto code = std::make_shared<LoadedCode>(library, object.size());
    library.addToLinkOrder(jit_->getMainJITDylib());
    library.addToLinkOrder(jit_->defaultLinkOrder());
    check(jit_->addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    for (const std::string& symbol : symbols)
      code->add_function(checked(jit_->lookup(library, symbol)).toPtr<void*>());
    jit_->getExecutionSession().getSymbolStringPool()->clearDeadEntries();
    return code;
  }

  llvm::orc::JITTargetMachineBuilder target_;
  std::unique_ptr<llvm::TargetMachine> machine_;  // Only asked about the CPU.
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  Host host_;
  std::array<std::mutex, 64> compiling_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_machines_;
  std::uint64_t libraries_ = 0;
  runtime::Cache<Code> cache_{kMaxCachedKernels, kMaxCachedBytes};
};

Session& session() {
  static runtime::Immortal<Session> instance;
  return instance.value;
}

Functions functions_of(std::span<const Stage> stages) {
  Functions functions{
      {},
      [stages](llvm::Module& module, const Host& host, const std::string& name,
               std::size_t number) { emit_stage(module, host, name, stages[number]); }};
  for (const Stage& stage : stages) {
    std::vector<ir::Op> ops;
    for (const ir::Instr& instr : stage.instrs) {
      if (instr.kind == ir::Instr::Kind::Apply) ops.push_back(instr.op);
      if (instr.kind == ir::Instr::Kind::Lookup) ops.push_back(ir::Op::Gather);
    }
    for (const Accumulation& sum : stage.accumulations) ops.push_back(sum.reduction);
    const std::string number = stages.size() > 1 ? cat("stage", functions.names.size(), '_') : "";
    functions.names.push_back(number + ir::name_after_ops(ops));
  }
  return functions;
}

Functions functions_of(const cpu::BlockSet& set) {
  constexpr std::array kKinds{"matmul", "dot", "depthwise"};
  const std::vector<cpu::BlockSize> sizes =
      cpu::block_sizes(set.kind, session().host().vector_bytes);
  Functions functions{
      {},
      [set, sizes](llvm::Module& module, const Host& host, const std::string& name,
                   std::size_t number) { emit_block(module, host, name, set, sizes[number]); }};
  for (const auto [rows, width] : sizes)
    functions.names.push_back(
        cat(kKinds[static_cast<std::size_t>(set.kind)], '_', set.b_dtype, '_', rows, 'x', width));
  return functions;
}

Functions functions_of(const cpu::QuantizedBlock& block) {
  return {{cat("quantized_", block.a_dtype, '_', block.has_halves ? 4 : 8, "bit_", block.rows, 'x',
               block.width)},
          [block](llvm::Module& module, const Host& host, const std::string& name, std::size_t) {
            emit_quantized_block(module, host, name, block);
          }};
}

Functions functions_of(const cpu::Routine& routine) {
  std::vector<ir::Op> ops{ir::Op::Scan};
  for (const ir::ScalarInstr& instr : routine.instrs) {
    if (instr.op != ir::Op::Copy && instr.op != ir::Op::Input) ops.push_back(instr.op);
  }
  return {{ir::name_after_ops(ops)},
          [&routine](llvm::Module& module, const Host& host, const std::string& name, std::size_t) {
            emit_routine(module, host, name, routine);
          }};
}

class Generator final : public cpu::CodeGenerator {
 public:
  [[nodiscard]] std::string_view name() const override { return "llvm"; }
  [[nodiscard]] int vector_bytes() const override { return session().host().vector_bytes; }
  [[nodiscard]] bool sums_bytes() const override { return session().host().sums_bytes; }

  [[nodiscard]] std::shared_ptr<const Code> compile_stages(
      std::span<const Stage> stages) const override {
    runtime::Key key;
    ir::append_key(key, stages);
    return session().find_or_compile(key, [&] { return functions_of(stages); });
  }

  // The key is shorter than that of any stage.
  [[nodiscard]] std::shared_ptr<const Code> compile_blocks(
      const cpu::BlockSet& set) const override {
    runtime::Key key;
    ir::append_key(key, set);
    return session().find_or_compile(key, [&] { return functions_of(set); });
  }

  // Only this key and the next start with a negative number.
  [[nodiscard]] std::shared_ptr<const Code> compile_quantized_block(
      const cpu::QuantizedBlock& block) const override {
    runtime::Key key{-1};
    ir::append_key(key, block);
    return session().find_or_compile(key, [&] { return functions_of(block); });
  }

  [[nodiscard]] std::shared_ptr<const Code> compile_routine(
      const cpu::Routine& routine) const override {
    runtime::Key key{-2};
    ir::append_key(key, routine);
    return session().find_or_compile(key, [&] { return functions_of(routine); });
  }

  [[nodiscard]] std::string print_routine(const cpu::Routine& routine,
                                          runtime::CodeForm form) const override {
    return session().print(functions_of(routine), form);
  }

  [[nodiscard]] std::string print_quantized_block(const cpu::QuantizedBlock& block,
                                                  runtime::CodeForm form) const override {
    return session().print(functions_of(block), form);
  }

  [[nodiscard]] std::string print_stages(std::span<const Stage> stages,
                                         runtime::CodeForm form) const override {
    return session().print(functions_of(stages), form);
  }

  [[nodiscard]] std::string print_blocks(const cpu::BlockSet& set,
                                         runtime::CodeForm form) const override {
    return session().print(functions_of(set), form);
  }
};

}  // namespace

const cpu::CodeGenerator& code_generator() {
  static runtime::Immortal<Generator> generator;
  return generator.value;
}

std::string version() {
  return cat("LLVM " LLVM_VERSION_STRING " for ", session().cpu_name(), ", with ",
             8 * session().host().vector_bytes, "-bit vectors");
}

void clear_kernel_cache() { session().cache().clear(); }

}  // namespace lazuli::jit
