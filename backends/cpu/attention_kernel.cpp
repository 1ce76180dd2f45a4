// Runs an ir::Attention. One thread takes a few queries through the sources, the loop over their
// scores, and the sinks. Each row of scores is whole, so the loop is the one that fusion wrote, and
// needs no running maximum. A thread holds only those few rows, however long the sequence is.
#include <algorithm>
#include <cstring>
#include <deque>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/panels.hpp"
#include "ir/message.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

// With this few queries, copying the keys and values would take longer than using them.
constexpr std::int64_t kFewQueries = 4;
// They are then read from memory, and asked for this far ahead.
constexpr std::int64_t kValuesAhead = 24;
constexpr std::int64_t kSlabKeys = 512;
// A sum over queries is cut into parts until there are this many to share out.
constexpr std::int64_t kEnoughTasks = 8;

struct Geometry {
  const ir::Attention& work;
  std::int64_t bytes;  // Of an element.
  std::int64_t rows;   // The queries that are taken together.
};

// Where a task keeps its own work, and where the copies of its matrix's keys and values lie.
template <class Part>
struct Rooms {
  Part own;
  Part matrix;
};
using Scratch = Rooms<std::byte*>;

// The matrix that some of all the rows lie in, and their place there.
std::pair<std::int64_t, Range> locate(Range rows, std::int64_t in_matrix) {
  return {rows.first / in_matrix, {rows.first % in_matrix, rows.count}};
}

class Source {
 public:
  Source(const ir::Attention::Source& source, const Geometry& geometry,
         const CodeGenerator& generator, Rooms<ScratchLayout>& scratch)
      : geometry_(geometry),
        queries_(left_side(source.a, geometry.work.dtype, source.shape)),
        keys_(right_side(source.b, geometry.work.dtype, source.shape)),
        blocks_{has_few_queries() && keys_.runs_along_depth() ? BlockKind::Dot : BlockKind::Outer,
                geometry.work.dtype, has_few_queries() ? keys_.stored : geometry.work.dtype},
        multiplier_(generator, blocks_),
        left_(queries_, blocks_.dtype, blocks_.kind,
              !LeftPanel::is_readable(queries_, blocks_.dtype, blocks_.kind) ||
                  !queries_.is_contiguous(true),
              {geometry.rows, queries_.run}, generator, scratch.own),
        right_(keys_, blocks_, !has_few_queries() || !RightPanel::is_readable(keys_, blocks_),
               {keys_.lines, keys_.run}, generator, scratch.matrix) {}

  void forget(Scratch scratch) const {
    left_.forget(scratch.own);
    right_.forget(scratch.matrix);
  }

  // All the keys for the query in this row.
  Strips keys_for(Buffers buffers, std::int64_t row, Scratch scratch) const {
    return right_.get(buffers, {row / queries_.lines, {0, keys_.lines}, {0, keys_.run}},
                      scratch.matrix);
  }

  // `scores` starts at the first of these keys, which starts a strip.
  void run(Buffers buffers, Range rows, Range keys, Sums scores, Scratch scratch) const {
    const auto [matrix, queries] = locate(rows, queries_.lines);
    const LeftRows left = left_.get(buffers, {matrix, queries, {0, keys_.run}}, scratch.own);
    const Strips right = keys_for(buffers, rows.first, scratch);
    const std::int64_t strip = multiplier_.strip(),
                       step = blocks_.kind == BlockKind::Dot ? keys.count : strip;
    for (std::int64_t done = 0; done < keys.count; done += step) {
      const Strips part = right.from((keys.first + done) / strip, 0);
      multiplier_.multiply(left, queries.count, part, std::min(step, keys.count - done),
                           scores.from(0, done * geometry_.bytes), false,
                           right_.copies() ? Lookahead(part, part.from(step / strip, 0).data,
                                                       part.depth_stride, queries.count)
                                           : Lookahead());
    }
  }

  [[nodiscard]] const Multiplier& multiplier() const { return multiplier_; }
  [[nodiscard]] std::string code(runtime::CodeForm form) const {
    return left_.code(form) + right_.code(form);
  }

 private:
  [[nodiscard]] bool has_few_queries() const { return geometry_.work.queries <= kFewQueries; }

  const Geometry& geometry_;
  Side queries_;
  Side keys_;
  BlockSet blocks_;
  Multiplier multiplier_;
  LeftPanel left_;
  RightPanel right_;
};

class Sink {
 public:
  Sink(const ir::Attention::Sink& sink, const Geometry& geometry, const CodeGenerator& generator,
       Rooms<ScratchLayout>& scratch)
      : sink_(sink),
        geometry_(geometry),
        values_(right_side(sink.b, geometry.work.dtype, sink.shape)),
        blocks_{BlockKind::Outer, geometry.work.dtype,
                geometry.work.queries <= kFewQueries ? values_.stored : geometry.work.dtype},
        multiplier_(generator, blocks_),
        right_(values_, blocks_, copies_values(),
               {values_.lines, sink.sums_over_queries ? geometry.rows : values_.run}, generator,
               sink.sums_over_queries ? scratch.own : scratch.matrix),
        epilogue_(sink.epilogue, sink.shape, {std::ssize(sink.shape) - 1, 1}, generator),
        pitch_(ir::round_up<std::int64_t>(values_.lines * geometry.bytes, ir::kCacheLineBytes)),
        epilogue_scratch_(scratch.own.reserve(epilogue_.scratch_bytes())) {}

  [[nodiscard]] bool sums_over_queries() const { return sink_.sums_over_queries; }
  // Of the sums that it holds: for some queries, or for all keys.
  [[nodiscard]] std::size_t sum_bytes() const {
    return (sums_over_queries() ? std::int64_t{geometry_.work.keys} : geometry_.rows) * pitch_;
  }
  void forget(Scratch scratch) const {
    right_.forget(sums_over_queries() ? scratch.own : scratch.matrix);
  }

  // For a sum over keys: all the values for the query in this row.
  Strips values_for(Buffers buffers, std::int64_t row, Scratch scratch) const {
    const std::int64_t matrix = row / sink_.shape[sink_.shape.size() - 2];
    return right_.get(buffers, {matrix, {0, values_.lines}, {0, values_.run}}, scratch.matrix);
  }

  // `tiles` start at the first of these keys.
  void run(Buffers buffers, Range rows, Range keys, const Tiles& tiles, std::byte* sums,
           Scratch scratch) const {
    const auto [matrix, queries] =
        locate(rows, sums_over_queries() ? values_.run
                                         : std::int64_t{sink_.shape[sink_.shape.size() - 2]});
    const Sums weights = tiles[sink_.weights];
    const Range width{0, values_.lines};
    if (sums_over_queries()) {
      multiplier_.multiply({weights.data, geometry_.bytes, weights.row_stride, queries.count},
                           keys.count, right_.get(buffers, {matrix, width, queries}, scratch.own),
                           width.count, Sums{sums, pitch_}.from(keys.first), true);
      return;
    }
    const Strips values = values_for(buffers, rows.first, scratch);
    const std::int64_t slab = even_share(keys.count, kSlabKeys, 1);
    for (std::int64_t done = 0; done < keys.count; done += slab) {
      const Strips part = values.from(0, keys.first + done);
      multiplier_.multiply(
          {weights.data + done * geometry_.bytes, weights.row_stride, geometry_.bytes,
           std::min(slab, keys.count - done)},
          queries.count, part, width.count, {sums, pitch_}, done > 0,
          geometry_.work.queries <= kFewQueries
              ? Lookahead::next_slab(part, kValuesAhead)
              : Lookahead(part, part.from(0, slab).data, part.depth_stride, queries.count));
    }
    finish(buffers, matrix, queries, sums, scratch.own);
  }

  void add(std::byte* total, std::byte* part) const {
    add_sums({total, pitch_}, {part, pitch_}, geometry_.work.keys, values_.lines, blocks_.dtype);
  }

  void finish(Buffers buffers, std::int64_t matrix, Range rows, std::byte* sums,
              std::byte* scratch) const {
    rows.first += matrix * sink_.shape[sink_.shape.size() - 2];
    epilogue_.run(buffers, rows, {0, values_.lines}, {{sums, pitch_}}, scratch + epilogue_scratch_);
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const {
    return right_.code(form) + epilogue_.code(form);
  }

 private:
  // Rows that lie far apart, as those of one head among many do, would crowd each other out of the
  // cache.
  [[nodiscard]] bool copies_values() const {
    return !RightPanel::is_readable(values_, blocks_) ||
           (geometry_.work.queries > kFewQueries && values_.depth_stride != values_.lines);
  }

  const ir::Attention::Sink& sink_;
  const Geometry& geometry_;
  Side values_;
  BlockSet blocks_;
  Multiplier multiplier_;
  RightPanel right_;
  TileProgram epilogue_;
  std::int64_t pitch_;
  std::size_t epilogue_scratch_;
};

std::int64_t tile_count(const ir::Attention& work) {
  std::int64_t count = std::ssize(work.sources);
  for (const ir::Attention::Sink& sink : work.sinks)
    count = std::max<std::int64_t>(count, sink.weights + 1);
  return count;
}

bool sums_over_queries(const ir::Attention& work) {
  return std::ranges::any_of(work.sinks, &ir::Attention::Sink::sums_over_queries);
}

// The matrices that one sum over queries covers.
std::int64_t stacked_matrices(const ir::Attention& work) {
  const auto sink = std::ranges::find_if(work.sinks, &ir::Attention::Sink::sums_over_queries);
  if (sink == work.sinks.end()) return 1;
  return sink->b.layout.shape[sink->shape.size() - 2] / work.queries;
}

// Each group of queries reads all keys and values, and is the whole depth of a sum over queries.
// But a larger one has more scores for the cache to hold, and skips less under a causal mask.
std::int64_t queries_together(const ir::Attention& work) {
  constexpr std::int64_t kUsual = 48, kMostBytes = std::int64_t{8} << 20;
  const std::int64_t row_bytes = tile_count(work) * work.keys * bytes_of(work.dtype);
  const bool gains = sums_over_queries(work) || !work.bounds;
  const bool has_room = gains && 2 * kUsual * row_bytes <= core_cache_bytes() / 4;
  return ir::least(work.queries, even_share(work.queries,
                                            has_room                          ? 2 * kUsual
                                            : kUsual * row_bytes > kMostBytes ? kUsual / 2
                                                                              : kUsual,
                                            kTallestBlock));
}

// With few queries it waits for the keys and values, as long as it would work on this many.
double cycles_of(const ir::Attention& work) {
  constexpr double kQueriesOfWaiting = 8;
  return ir::operation_count(work) / 16 *
         std::max(kQueriesOfWaiting / static_cast<double>(work.queries), 1.0);
}

class AttentionKernel final : public runtime::Kernel {
 public:
  AttentionKernel(ir::Attention work, const CodeGenerator& generator, int threads)
      : work_(std::move(work)),
        geometry_{work_, bytes_of(work_.dtype), queries_together(work_)},
        scores_(work_.scores, work_.sources[0].shape, {std::ssize(work_.sources[0].shape) - 1, 1},
                generator),
        stacks_(work_.matrices / stacked_matrices(work_)),
        groups_(stacked_matrices(work_) * ir::ceil_div(work_.queries, geometry_.rows)),
        parts_(sums_over_queries(work_) ? std::min(groups_, ir::ceil_div(kEnoughTasks, stacks_))
                                        : groups_),
        threads_(static_cast<int>(std::min<std::int64_t>(
            runtime::threads_for(cycles_of(work_), threads), stacks_ * parts_))),
        pitch_(padded_row_bytes(work_.keys, work_.dtype)),
        alignment_(strip_width(BlockKind::Outer, work_.dtype, generator.vector_bytes())),
        tiles_(rooms_.own.reserve(tile_count(work_) * geometry_.rows * pitch_)),
        scores_scratch_(rooms_.own.reserve(scores_.scratch_bytes())) {
    for (const ir::Attention::Source& source : work_.sources)
      sources_.emplace_back(source, geometry_, generator, rooms_);
    for (const ir::Attention::Sink& sink : work_.sinks) {
      const Sink& added = sinks_.emplace_back(sink, geometry_, generator, rooms_);
      sums_.push_back((is_shared(added) ? part_ : rooms_.own).reserve(added.sum_bytes()));
    }
    workers_ = whole_.reserve(threads_ * rooms_.own.bytes());
    copies_ =
        whole_.reserve(std::min<std::int64_t>(threads_, work_.matrices) * rooms_.matrix.bytes());
    shared_ = whole_.reserve(stacks_ * parts_ * part_.bytes());
    if (!work_.bounds) return;
    // Its result becomes the first buffer, before those of the step.
    ir::LoopProgram program = work_.bounds->program;
    for (ir::Access& access : program.accesses) {
      if (access.buffer != ir::kNoBuffer)
        access.buffer = ir::is_tile(access) ? 0 : access.buffer + 1;
    }
    find_bounds_ = make_loop_kernel(program, generator, threads_);
    bounds_ = whole_.reserve(2 * sizeof(std::int32_t) *
                             program.reach(program.accesses[program.stores[0].access]));
    bounds_scratch_ = whole_.reserve(find_bounds_->scratch_bytes());
  }

  void run(Buffers buffers, const runtime::Block& block) const override {
    std::byte* scratch = block.data();
    if (find_bounds_) {
      std::vector<runtime::Buffer> own{{scratch + bounds_}};
      own.insert(own.end(), buffers.begin(), buffers.end());
      find_bounds_->run(own, runtime::Block::borrow(scratch + bounds_scratch_));
    }
    for (int worker = 0; worker < threads_; ++worker) {
      const Scratch rooms = rooms_of(scratch, worker, worker % work_.matrices);
      for (const Source& source : sources_) source.forget(rooms);
      for (const Sink& sink : sinks_) sink.forget(rooms);
    }
    if (shares_copies()) copy_keys_and_values(buffers, scratch);
    runtime::parallel_for_each(stacks_ * parts_, threads_, [&](std::int64_t task, int worker) {
      run_task(buffers, task, scratch, worker);
    });
    if (part_.bytes() == 0) return;
    runtime::parallel_for_each(
        stacks_ * std::ssize(sinks_), threads_, [&](std::int64_t item, int worker) {
          const std::int64_t matrix = item / std::ssize(sinks_);
          const std::size_t i = item % sinks_.size();
          if (!is_shared(sinks_[i])) return;
          std::byte* total = sums_of(i, matrix * parts_, scratch, worker);
          for (std::int64_t part = 1; part < parts_; ++part)
            sinks_[i].add(total, sums_of(i, matrix * parts_ + part, scratch, worker));
          sinks_[i].finish(buffers, matrix, {0, work_.keys}, total, own(scratch, worker));
        });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return whole_.bytes(); }

  [[nodiscard]] std::string implementation() const override {
    return cat("attention on ", geometry_.rows, geometry_.rows == 1 ? " query" : " queries",
               " at a time, in blocks of ", sources_[0].multiplier().block_size(),
               find_bounds_ ? ", skipping masked keys, " : ", ", describe_team(threads_));
  }

  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    std::string text = find_bounds_ ? find_bounds_->code(form) : "";
    for (const Source& source : sources_) text += source.code(form);
    text += sources_[0].multiplier().code(form) + scores_.code(form);
    for (const Sink& sink : sinks_) text += sink.code(form);
    return text;
  }

 private:
  // Whether several tasks each hold a part of its sums.
  [[nodiscard]] bool is_shared(const Sink& sink) const {
    return sink.sums_over_queries() && parts_ > 1;
  }
  [[nodiscard]] std::byte* own(std::byte* scratch, int worker) const {
    return scratch + workers_ + worker * rooms_.own.bytes();
  }
  [[nodiscard]] std::byte* sums_of(std::size_t sink, std::int64_t task, std::byte* scratch,
                                   int worker) const {
    return (is_shared(sinks_[sink]) ? scratch + shared_ + task * part_.bytes()
                                    : own(scratch, worker)) +
           sums_[sink];
  }

  // With many matrices, each worker copies the keys and values that it comes to. With few, that
  // would be the same copy many times.
  [[nodiscard]] bool shares_copies() const { return work_.matrices < threads_; }
  [[nodiscard]] Scratch rooms_of(std::byte* scratch, int worker, std::int64_t matrix) const {
    return {own(scratch, worker),
            scratch + copies_ + (shares_copies() ? matrix : worker) * rooms_.matrix.bytes()};
  }

  void copy_keys_and_values(Buffers buffers, std::byte* scratch) const {
    runtime::parallel_for_each(work_.matrices, threads_, [&](std::int64_t matrix, int worker) {
      const Scratch rooms = rooms_of(scratch, worker, matrix);
      for (const Source& source : sources_) source.keys_for(buffers, matrix * work_.queries, rooms);
      for (const Sink& sink : sinks_) {
        if (!sink.sums_over_queries()) sink.values_for(buffers, matrix * work_.queries, rooms);
      }
    });
  }

  // A query that sees no key gets them all, since the loop decides what becomes of it.
  [[nodiscard]] Range keys_seen(Range rows, const std::byte* scratch) const {
    if (!find_bounds_) return {0, work_.keys};
    const auto* bounds = reinterpret_cast<const std::int32_t*>(scratch + bounds_);
    std::int64_t first = work_.keys, end = 0;
    for (std::int64_t row = rows.first; row < rows.end(); ++row) {
      const std::int32_t* pair = bounds + work_.bounds->rows.position(row);
      if (pair[0] > pair[1]) return {0, work_.keys};
      first = std::min<std::int64_t>(first, pair[0]);
      end = std::max<std::int64_t>(end, pair[1]);
    }
    first -= first % alignment_;
    return {first, ir::least(ir::round_up(end, kMaxLanes), work_.keys) - first};
  }

  // The parts of a stack take its groups of queries by turns, so that a causal mask leaves each as
  // much work.
  void run_task(Buffers buffers, std::int64_t task, std::byte* scratch, int worker) const {
    const std::int64_t stack = task / parts_,
                       in_matrix = ir::ceil_div(work_.queries, geometry_.rows);
    std::byte* mine = own(scratch, worker);
    const Tiles tiles{{mine + tiles_, pitch_}, geometry_.rows * pitch_};
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      if (sinks_[i].sums_over_queries())
        std::memset(sums_of(i, task, scratch, worker), 0, sinks_[i].sum_bytes());
    }
    for (std::int64_t group = task % parts_; group < groups_; group += parts_) {
      Range rows = part_of(work_.queries, geometry_.rows, group % in_matrix);
      rows.first += (stack * groups_ + group) / in_matrix * work_.queries;
      const Range keys = keys_seen(rows, scratch);
      const Scratch rooms = rooms_of(scratch, worker, rows.first / work_.queries);
      for (std::int64_t i = 0; i < std::ssize(sources_); ++i)
        sources_[i].run(buffers, rows, keys, tiles[i], rooms);
      scores_.run(buffers, rows, keys, tiles, mine + scores_scratch_);
      for (std::size_t i = 0; i < sinks_.size(); ++i)
        sinks_[i].run(buffers, rows, keys, tiles, sums_of(i, task, scratch, worker), rooms);
    }
    for (std::size_t i = 0; i < sinks_.size() && parts_ == 1; ++i) {
      if (sinks_[i].sums_over_queries())
        sinks_[i].finish(buffers, stack, {0, work_.keys}, mine + sums_[i], mine);
    }
  }

  ir::Attention work_;
  Geometry geometry_;
  TileProgram scores_;
  std::int64_t stacks_;
  std::int64_t groups_;  // Of queries, in one stack of matrices.
  std::int64_t parts_;   // The tasks of one stack.
  int threads_;
  std::int64_t pitch_;
  std::int64_t alignment_;
  // The whole scratch has rooms for the workers, and a part for each task's shared sums.
  ScratchLayout whole_, part_;
  Rooms<ScratchLayout> rooms_;
  std::size_t tiles_;
  std::size_t scores_scratch_;
  std::size_t workers_ = 0, copies_ = 0, shared_ = 0, bounds_ = 0, bounds_scratch_ = 0;
  std::deque<Source> sources_;
  std::deque<Sink> sinks_;
  std::vector<std::size_t> sums_;  // For each sink.
  KernelPtr find_bounds_;
};

}  // namespace

// It declines where keys and values outweigh the scores, as in a classifier over a vocabulary. The
// kernel would save little memory there, and have too few tasks or too many copies of its sums.
std::optional<double> attention_cost(const ir::Attention& work) {
  constexpr double kMultiplyAdd = 0.2;
  constexpr double kSmall = 1 << 22;  // Elements.
  const std::int64_t stacked = stacked_matrices(work), stacks = work.matrices / stacked;
  const std::int64_t queries = stacked * work.queries;
  std::int64_t depth = 0, summed = 0;
  for (const ir::Attention::Source& source : work.sources) depth += source.a.layout.shape.back();
  for (const ir::Attention::Sink& sink : work.sinks) {
    if (sink.sums_over_queries) summed += sink.shape.back();
  }
  const auto is_large = [&](std::int64_t features) {
    return static_cast<double>(features) * static_cast<double>(work.keys) > kSmall;
  };
  const bool has_few_tasks =
      stacks * ir::ceil_div(queries, queries_together(work)) < kEnoughTasks / 2;
  if ((has_few_tasks && is_large(8 * depth)) ||
      (stacks < kEnoughTasks && 2 * kEnoughTasks * summed > stacks * queries &&
       is_large(kEnoughTasks * summed))) {
    return std::nullopt;
  }
  return kMultiplyAdd * ir::operation_count(work);
}

KernelPtr make_attention_kernel(ir::Attention work, const CodeGenerator& generator, int threads) {
  return std::make_unique<AttentionKernel>(std::move(work), generator, threads);
}

}  // namespace lazuli::cpu
