// Tells perf and gdb the names of generated functions.
#pragma once

namespace llvm::orc {
class LLJIT;
}

namespace lazuli::jit {

// Does so only under one of them, or with LAZULI_JIT_SYMBOLS=1, since perf's way leaves a file
// behind and gdb's keeps a copy of each object.
void publish_symbols_if_wanted(llvm::orc::LLJIT& jit);

}  // namespace lazuli::jit
