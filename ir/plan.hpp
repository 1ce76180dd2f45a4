// A graph that is ready to run: its steps in order, and where each of their buffers lies.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

#include "ir/graph.hpp"
#include "ir/work.hpp"

namespace lazuli::ir {

// The work of a step on one tile of its band.
struct Tile {
  // One buffer of that work. Without a buffer of the step, it holds the corner itself, as an int64.
  struct Part {
    int buffer = kNoBuffer;
    Layout corners;  // Where a tile starts, for each point of the band that may be its first.
  };

  Work work;
  std::vector<Part> parts;
  bool runs_once = false;      // It is the whole work, and comes before the first tile.
  bool runs_in_order = false;  // On one tile after the other.
};

// Steps that run a tile at a time: one thread takes a tile through all of them.
struct Band {
  int first = 0;
  int last = 0;
  // Its points, and those of a tile. All tiles have one size: along an axis that they do not
  // divide, the last one starts early, and so repeats some work.
  Shape extents = {};
  Shape block = {};
  // What only its own steps read, with the bytes of one tile. Each thread has room for one tile of
  // those, and no more exists.
  std::map<ValueId, std::size_t> private_values = {};
  std::size_t private_bytes = 0;

  [[nodiscard]] std::size_t tile_bytes(ValueId id) const { return private_values.at(id); }
  [[nodiscard]] std::int64_t tiles() const {
    std::int64_t count = 1;
    for (std::size_t i = 0; i < extents.size(); ++i) count *= ceil_div(extents[i], block[i]);
    return count;
  }
};

// Steps that do equal work, as the layers of a model do, may share it. They then share a kernel
// too.
class SharedWork {
 public:
  SharedWork() : SharedWork(Work()) {}
  template <class Kind>
    requires(!std::same_as<Kind, SharedWork> && std::convertible_to<Kind, Work>)
  SharedWork(Kind work) : work_(std::make_shared<const Work>(std::move(work))) {}

  operator const Work&() const { return *work_; }
  [[nodiscard]] const Work* get() const { return work_.get(); }

 private:
  std::shared_ptr<const Work> work_;
};

// One launch. A kernel is one step, except that a concat or an update has one for each piece, and a
// scatter first copies its base.
struct Step {
  int kernel = 0;
  SharedWork work;
  // What it reads, and then what it writes. A contraction reads a, b and its post-ops' operands.
  detail::SmallVector<ValueId, 8> buffers;
  std::size_t first_written = 0;
  // It copies one buffer to another, so there is nothing to do if they share memory.
  bool is_copy = false;
  std::shared_ptr<const Tile> tile = nullptr;  // In a band, this is what runs.
  Choice choice = {};                          // How it runs.
  bool copies_head = false;  // It copies what its result grows from, unless that is there already.
  // It and the next step are loops that need nothing of each other, and each gets one thread.
  bool runs_beside_next = false;

  [[nodiscard]] const Work& running_work() const { return tile ? tile->work : *work.get(); }
};

struct Slot {
  enum class Kind : std::uint8_t {
    None,       // The value is not in memory.
    Input,      // The caller's buffer number `index`.
    Scalar,     // The caller's number `index`.
    Constant,   // Plan::constants[index].
    Result,     // Plan::results[index].
    Temporary,  // `index` bytes into `arena`.
    Private,    // One tile of it, `index` bytes into a thread's room in its band.
  };

  Kind kind = Kind::None;
  std::size_t index = 0;
  std::size_t arena = 0;

  friend bool operator==(const Slot&, const Slot&) = default;
};

// A result starts with the elements of this input, in this order.
struct Growth {
  std::size_t input = 0;
  Turn turn;
};

// A buffer that outlives the run.
struct Result {
  std::size_t bytes = 0;
  // An input whose buffer may serve, if the caller has no more use for it.
  std::optional<std::size_t> donor;
  std::optional<Growth> growth = std::nullopt;
};

struct Plan {
  Graph graph;
  std::vector<Step> steps;
  std::vector<Band> bands;
  std::vector<Slot> slots;     // One for each value.
  std::vector<int> last_step;  // For each value, the last that touches it; -1 if none does.
  std::vector<Bits> constants;
  std::vector<Result> results;
  std::vector<std::size_t> arenas;  // Their sizes. One, unless the device limits a buffer's size.

  void set_steps(std::vector<Step> list) {
    steps = std::move(list);
    last_step.assign(graph.nodes.size(), -1);
    for (int i = 0; i < std::ssize(steps); ++i) {
      for (const ValueId id : steps[i].buffers) last_step[id] = i;
    }
  }

  // For one of its steps that has a tile.
  [[nodiscard]] const Band& band_of(const Step& step) const {
    return *std::ranges::lower_bound(bands, &step - steps.data(), {}, &Band::last);
  }

  Slot add_result(Result result) {
    results.push_back(result);
    return {Slot::Kind::Result, results.size() - 1};
  }

  Slot add_leaf(ValueId leaf) {
    const Node& node = graph[leaf];
    if (node.op != Op::Constant) {
      return {node.op == Op::Input ? Slot::Kind::Input : Slot::Kind::Scalar,
              static_cast<std::size_t>(node.attributes.parameter())};
    }
    constants.push_back(node.attributes.bits());
    return {Slot::Kind::Constant, constants.size() - 1};
  }

  [[nodiscard]] std::size_t arena_bytes() const {
    return std::reduce(arenas.begin(), arenas.end());
  }
  // The bytes that a run allocates when no input is donated.
  [[nodiscard]] std::size_t peak_bytes() const {
    std::size_t bytes = arena_bytes();
    for (const Result& result : results) bytes += result.bytes;
    return bytes;
  }
};

}  // namespace lazuli::ir
