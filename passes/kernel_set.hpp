// The kernels of a fused graph and what each reads, for the passes that merge them.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::passes {

class KernelSet {
 public:
  struct Kernel {
    std::vector<ir::ValueId> roots;     // Ascending, as `reads` are.
    std::vector<ir::ValueId> reads;     // Numbers are left out.
    std::vector<ir::ValueId> products;  // The contractions that it computes.
    std::int64_t ops = 0;
    bool reduces = false;  // Along rows.
  };

  explicit KernelSet(ir::Graph& graph);

  [[nodiscard]] int size() const { return static_cast<int>(kernels_.size()); }
  [[nodiscard]] const Kernel& operator[](int number) const { return kernels_[number]; }
  [[nodiscard]] const std::set<int>& readers(ir::ValueId id) { return readers_[id]; }
  // Whether no kernel but these two reads the value.
  [[nodiscard]] bool is_read_only_by(ir::ValueId id, int one, int other);

  // Makes the kernel store these values, in the graph too.
  void install(int number, std::vector<ir::ValueId> roots);
  // Makes one kernel of the two, at `place`, which is either of them. The other is left empty.
  void merge(int earlier, int later, int place, std::vector<ir::ValueId> roots);
  // The roots of both.
  [[nodiscard]] std::vector<ir::ValueId> joined_roots(int one, int other) const;

  // A kernel that reads a version in a chain of updates must stay free to run before the next link.
  [[nodiscard]] bool can_move(int number) const;
  // The earlier kernels that write or read something that this one reads, the latest first.
  [[nodiscard]] std::set<int, std::greater<>> related_kernels(int later);
  // The number that the two can take as one kernel, so that all still run after what they read.
  [[nodiscard]] std::optional<int> meeting_place(int earlier, int later);

 private:
  ir::Graph& graph_;
  std::vector<ir::ValueId> overwriters_;
  std::vector<Kernel> kernels_;
  std::map<ir::ValueId, std::set<int>> readers_;
};

}  // namespace lazuli::passes
