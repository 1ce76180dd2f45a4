// Scans, sorts and scatters. None uses an atomic, so every run gives the same bits.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/opencl/accumulator.hpp"
#include "backends/opencl/generate.hpp"
#include "backends/opencl/loop_code.hpp"

namespace lazuli::ocl {
namespace {

using ir::Op;

constexpr int kOuter = 0;
constexpr int kAlong = 1;
constexpr int kInner = 2;

// Only its accesses are used: one for each buffer.
ir::LoopProgram as_program(const ir::AxisProblem& problem) {
  ir::LoopProgram program;
  program.axes = {
      {problem.outer}, {std::max(problem.length, problem.result_length)}, {problem.inner}};
  const auto add_access = [&](std::int64_t offset, const ir::Dims& strides) {
    program.accesses.push_back({static_cast<int>(program.accesses.size()), offset, strides});
  };
  if (takes_indices(problem.op)) add_access(problem.offsets[0], problem.index_strides);
  add_access(problem.offsets.back(), {problem.length * problem.inner, problem.inner, 1});
  add_access(0, {problem.result_length * problem.inner, problem.inner, 1});
  return program;
}

class AxisWriter {
 public:
  AxisWriter(LoopCode& code, const ir::AxisProblem& problem, const Traits& traits)
      : code_(code),
        text_(code.text()),
        problem_(problem),
        vectors_(code.vectors()),
        index_(code.text().index_type()),
        result_(static_cast<int>(code.program().accesses.size()) - 1),
        values_(result_ - 1),
        fibers_(problem.outer * problem.inner),
        keys_(takes_indices(problem.op) ? 0 : values_),
        key_type_(takes_indices(problem.op) ? DType::Int64 : problem.dtype),
        key_outer_(takes_indices(problem.op) && problem.index_strides[kOuter] == 0 ? ir::Size(1)
                                                                                   : problem.outer),
        key_inner_(takes_indices(problem.op) && problem.index_strides[kInner] == 0 ? ir::Size(1)
                                                                                   : problem.inner),
        group_(traits.is_gpu ? std::min(traits.max_group, 64) : 1),
        most_parts_(std::max<std::int64_t>(
            1, traits.compute_units * (traits.is_gpu ? 1024 : 1) / fibers_)) {}

  // Each chunk of a fiber is totalled, and then scanned, starting from the totals before it. A
  // float product stays whole, since a chunk of it may overflow where the running product does not.
  std::string write_scan() {
    const bool can_cut = problem_.op == Op::Cumsum || !is_floating(problem_.dtype);
    const auto even = static_cast<std::int64_t>(std::sqrt(static_cast<double>(problem_.length)));
    const std::int64_t chunks = can_cut && even >= 32 ? std::min(most_parts_, even) : 1;
    const Accumulator total{vectors_, problem_.op, problem_.dtype};
    const auto chunk_total = [&](std::string_view chunk) {
      return cat("((global ", vectors_.type(problem_.dtype), "*)",
                 text_.workspace("workspace", fibers_ * chunks * 8), ")[fiber * parts + ", chunk,
                 ']');
    };
    for (const bool is_last : {false, true}) {
      if (!is_last && chunks == 1) continue;
      begin("parts", chunks);
      total.declare(text_);
      if (is_last && chunks > 1) {
        text_.open("for (", index_, " earlier = 0; earlier < part; ++earlier)");
        total.add(text_, chunk_total("earlier"));
        text_.close();
      }
      declare_share(problem_.length, chunks);
      text_.open("for (", index_, " i1 = first; i1 < end; ++i1)");
      total.add(text_, element(values_, "i1"));
      if (is_last) text_.line(element(result_, "i1"), " = ", total.name(), ';');
      text_.close();
      if (!is_last) text_.line(chunk_total("part"), " = ", total.name(), ';');
      end(is_last ? "scan" : "scan_totals", chunks);
    }
    return cat("the axis in ", chunks, chunks == 1 ? " chunk" : " chunks");
  }

  // If few positions are wanted, it sorts only the candidates that `write_selection` leaves.
  std::string write_sort() {
    const std::int64_t parts = selecting_parts();
    const std::int64_t length = parts > 0 ? parts * problem_.result_length : problem_.length;
    if (parts > 0) write_selection(parts, order("1", length));
    const int merges = write_merge_sort(length, parts > 0);
    begin("kept", problem_.result_length);
    text_.line(element(result_, "part"), " = (", order(text_.number("merges", merges), length),
               ")[part];");
    end("sort_store", problem_.result_length);
    return cat(parts > 0 ? cat("the first of ", parts, " parts, in ") : "", "an axis of ", kRun,
               " and ", merges, " merges");
  }

  // A work-item owns a part of a fiber of the result, and applies in order the updates that fall
  // there. Each reads every index, so with many parts it is better to sort those.
  std::string write_scatter() {
    constexpr std::int64_t kMostParts = 32;
    const std::int64_t parts = std::min<std::int64_t>(
        {most_parts_, problem_.result_length, ir::ceil_div<std::int64_t>(problem_.length, 64)});
    if (parts > kMostParts) return write_sorted_scatter();
    begin("parts", parts);
    declare_share(problem_.result_length, parts);
    text_.open("for (", index_, " k = 0; k < ", text_.number("updates", problem_.length), "; ++k)");
    text_.line("const ", index_, " target = ", element(0, "k"), ';');
    text_.line("if (target < first || target >= end) continue;");
    text_.line("const ", memory_type(problem_.dtype), " update = ", element(values_, "k"), ';');
    text_.line("global ", memory_type(problem_.dtype), "* place = &", element(result_, "target"),
               ';');
    text_.line(
        "*place = ",
        problem_.op == Op::Scatter
            ? "update"
            : Accumulator{vectors_, problem_.op, problem_.dtype}.combined("(*place)", "update"),
        ';');
    text_.close();
    end("scatter", parts);
    return cat("the axis in ", parts, parts == 1 ? " part" : " parts");
  }

 private:
  static constexpr std::int64_t kRun = 32;

  // One of the two lists of positions between which the merges go, for the keys of `fiber`.
  std::string order(const std::string& turn, std::int64_t length,
                    std::string_view fiber = "fiber") {
    return cat("(global ", index_, "*)",
               text_.workspace("workspace", order_bytes(length) + extra_bytes_), " + (", turn,
               " & 1) * ", text_.number("elements", key_outer_ * key_inner_ * length), " + ", fiber,
               " * ", text_.number("length", length));
  }
  [[nodiscard]] std::size_t order_bytes(std::int64_t length) const {
    return 2 * key_outer_ * key_inner_ * length * (index_ == "int" ? 4 : 8);
  }

  // Each work-item finds the place of one position: within a short run by counting, and then in
  // each merge by a binary search of the other run. Returns the number of merges.
  int write_merge_sort(std::int64_t length, bool has_candidates) {
    const int merges = std::bit_width(static_cast<std::uint64_t>((length - 1) / kRun));
    const auto candidate = [&](const std::string& number) {
      return has_candidates ? cat('(', order("1", length), ")[", number, ']') : number;
    };
    begin_on_keys(length);
    declare_element("own", candidate("part"));
    text_.line(index_, " place = part / ", kRun, " * ", kRun, ';');
    text_.open("for (", index_, " k = place, end = min(k + ", kRun, ", length); k < end; ++k)");
    declare_element("other", candidate("k"));
    text_.line("place += ", comes_first("other", "own"), ';');
    text_.close();
    text_.line('(', order("0", length), ")[place] = own_at;");
    end_on_keys("sort_runs", length);

    begin_on_keys(length);
    const std::string round = text_.round();
    text_.line("global const ", index_, "* from = ", order(round, length), ';');
    text_.line("const ", index_, " run = (", index_, ')', kRun, " << ", round,
               ", start = part & -run, partner = start ^ run;");
    declare_element("own", "from[part]");
    text_.line(index_, " low = partner, high = min(partner + run, length);");
    text_.open("while (low < high)");
    text_.line("const ", index_, " middle = low + (high - low) / 2;");
    declare_element("other", "from[middle]");
    text_.line("if (", comes_first("other", "own"), ") low = middle + 1; else high = middle;");
    text_.close();
    text_.line('(', order(cat('~', round), length),
               ")[min(start, partner) + (part - start) + (low - partner)] = own_at;");
    end_on_keys("sort_merge", length, merges);
    return merges;
  }

  // The sort is stable, so the updates of one element follow each other in order, and the work-item
  // of the first applies them all. Where their order changes no bit, each long stretch of them is
  // combined beforehand.
  std::string write_sorted_scatter() {
    constexpr std::int64_t kStretch = 256;
    const Accumulator total{vectors_, problem_.op, problem_.dtype};
    const std::int64_t length = problem_.length;
    const bool rounds = is_floating(problem_.dtype) &&
                        (problem_.op == Op::ScatterAdd || problem_.op == Op::ScatterMul);
    const std::int64_t stretches = problem_.op == Op::Scatter || rounds ? 0 : length / kStretch;
    extra_bytes_ = fibers_ * stretches * itemsize(problem_.dtype);
    const int merges = write_merge_sort(length, false);
    const std::string type = memory_type(problem_.dtype);
    const auto target = [&](std::string_view k) { return element(keys_, cat("sorted[", k, ']')); };
    const auto update = [&](std::string_view k) {
      return element(values_, cat("sorted[", k, ']'));
    };
    const auto declare_order = [&] {
      text_.line("global const ", index_, "* sorted = ",
                 order(text_.number("merges", merges), length,
                       "(i0 % key_outer * key_inner + i2 % key_inner)"),
                 ';');
      if (stretches == 0) return;
      text_.line("global ", type, "* totals = (global ", type, "*)((global ", index_,
                 "*)workspace + 2 * elements) + fiber * ", text_.number("stretches", stretches),
                 ';');
    };
    if (stretches > 0) {
      begin("stretches", stretches);
      declare_order();
      text_.line("const ", index_, " first = part * ", kStretch, ", last = first + ", kStretch - 1,
                 ';');
      text_.line("if (", target("first"), " != ", target("last"), ") return;");
      text_.line(type, " value = ", update("first"), ';');
      text_.open("for (", index_, " k = first + 1; k <= last; ++k)");
      text_.line("const ", type, " update = ", update("k"), ';');
      text_.line("value = ", total.combined("value", "update"), ';');
      text_.close();
      text_.line("totals[part] = value;");
      end("scatter_stretches", stretches);
    }
    begin("length", length);
    declare_order();
    text_.line("const ", index_, " target = ", target("part"), ';');
    // A bad index is reported only after this kernel has run.
    text_.line("if (target < 0 || target >= ", text_.number("extent", problem_.result_length),
               ") return;");
    if (problem_.op == Op::Scatter) {
      text_.line("if (part + 1 < length && ", target("part + 1"), " == target) return;");
      text_.line(type, " value = ", update("part"), ';');
    } else {
      text_.line("if (part > 0 && ", target("part - 1"), " == target) return;");
      text_.line(type, " value = ", element(result_, "target"), ';');
      text_.open("for (", index_, " k = part; k < length && ", target("k"), " == target; ++k)");
      text_.line(type, " update = ", update("k"), ';');
      if (stretches > 0) {
        text_.open("if (k % ", kStretch, " == 0 && k / ", kStretch, " < stretches && ",
                   target(cat("k + ", kStretch - 1)), " == target)");
        text_.line("update = totals[k / ", kStretch, "];");
        text_.line("k += ", kStretch - 1, ';');
        text_.close();
      }
      text_.line("value = ", total.combined("value", "update"), ';');
      text_.close();
    }
    text_.line(element(result_, "target"), " = value;");
    end("scatter", length);
    return cat("the indices sorted, in ", merges, " merges");
  }

  // Each fiber has `count` work-items, which `part` numbers. Neighbours take neighbouring fibers.
  void begin(const std::string& name, std::int64_t count) {
    const std::string parts = text_.number(name, count), inner = code_.size(kInner);
    find_fiber(parts, code_.size(kOuter), inner);
  }
  void begin_on_keys(std::int64_t length) {
    const std::string outer = text_.number("key_outer", key_outer_),
                      inner = text_.number("key_inner", key_inner_);
    find_fiber(text_.number("length", length), outer, inner);
  }
  void find_fiber(const std::string& parts, const std::string& outer, const std::string& inner) {
    text_.line("const ", index_, " item = get_global_id(0), i2 = item % ", inner,
               ", part = item / ", inner, " % ", parts, ';');
    text_.line("const ", index_, " i0 = item / ", inner, " / ", parts, ", fiber = i0 * ", inner,
               " + i2;");
    text_.line("if (i0 >= ", outer, ") return;");
  }
  void end(std::string_view kind, std::int64_t count, int rounds = 1) {
    text_.end_function(kind, group_, ir::ceil_div<std::int64_t>(fibers_ * count, group_), rounds);
  }

  void end_on_keys(std::string_view kind, std::int64_t length, int rounds = 1) {
    text_.end_function(
        kind, group_, ir::ceil_div<std::int64_t>(key_outer_ * key_inner_ * length, group_), rounds);
  }

  void declare_share(std::int64_t extent, std::int64_t parts) {
    const std::string share = text_.number("share", ir::ceil_div(extent, parts));
    text_.line("const ", index_, " first = part * ", share, ", end = min(first + ", share, ", ",
               text_.number("extent", extent), ");");
  }

  std::string element(int access, std::string_view along) {
    const std::string base = code_.pointer(access);
    return cat(base, '[', substitute(code_.position(access), {{cat('i', kAlong), along}}), ']');
  }

  // Declares the key of the fiber at a position as `name`, and that position as `name`_at.
  void declare_element(std::string_view name, const std::string& position) {
    const std::string at = cat(name, "_at");
    text_.line("const ", index_, ' ', at, " = ", position, ';');
    text_.line("const ", vectors_.type(key_type_), ' ', name, " = ",
               vectors_.load(key_type_, cat('&', element(keys_, at)), {}), ';');
  }

  // For two of those. Of equal elements, the earlier comes first.
  [[nodiscard]] std::string comes_first(std::string_view one, std::string_view other) const {
    const auto precedes = [&](std::string_view a, std::string_view b) {
      if (problem_.op == Op::ArgsortDescending) std::swap(a, b);
      return is_floating(key_type_) ? cat("(!isnan(", a, ") && !(", a, " >= ", b, "))")
                                    : cat('(', a, " < ", b, ')');
    };
    return cat('(', one, "_at < ", other, "_at ? !", precedes(other, one), " : ",
               precedes(one, other), ')');
  }

  // Into how many parts a fiber is cut, each of which gives its own first positions. 0 where that
  // would leave most of the fiber to sort anyway.
  [[nodiscard]] std::int64_t selecting_parts() const {
    constexpr std::int64_t kCandidates = 1 << 16, kFewestParts = 64, kLeastShrinking = 4;
    const std::int64_t kept = problem_.result_length;
    const std::int64_t parts =
        std::min(most_parts_, std::max(kFewestParts, kCandidates / kept / fibers_));
    const std::int64_t most = problem_.length / kept / kLeastShrinking;
    return most >= std::min(parts, kFewestParts) ? std::min(parts, most) : 0;
  }

  // A work-item takes every `parts`th element, and keeps the first ones in a heap whose root is the
  // last of them. The heap is built from its leaves up, by the sifting that also replaces the root.
  void write_selection(std::int64_t parts, const std::string& candidates) {
    begin("parts", parts);
    const std::string kept = text_.number("kept", problem_.result_length);
    text_.line("global ", index_, "* heap = ", candidates, " + part * ", kept, ';');
    text_.open("for (", index_, " k = 0, count = (", text_.number("extent", problem_.length),
               " - part - 1) / parts + 1; k < count; ++k)");
    declare_element("own", "k * parts + part");
    text_.open("if (k >= kept)");
    declare_element("last", "heap[0]");
    text_.line("if (", comes_first("last", "own"), ") continue;");
    text_.close();
    text_.line(index_, " hole = k < kept ? kept - 1 - k : 0;");
    text_.open("while (2 * hole + 1 < kept)");
    declare_element("left", "heap[2 * hole + 1]");
    declare_element("right", "heap[min(2 * hole + 2, kept - 1)]");
    text_.line("const ", index_, " child = 2 * hole + 1 + ", comes_first("left", "right"), ';');
    declare_element("later", "heap[child]");
    text_.line("if (", comes_first("later", "own"), ") break;");
    text_.line("heap[hole] = later_at;");
    text_.line("hole = child;");
    text_.close();
    text_.line("heap[hole] = own_at;");
    text_.close();
    end("select", parts);
  }

  LoopCode& code_;
  KernelText& text_;
  const ir::AxisProblem& problem_;
  const Vectors& vectors_;
  std::string index_;
  int result_;  // These two are accesses.
  int values_;
  std::int64_t fibers_;
  // What is sorted: the values, or a scatter's indices, which many of its fibers may share.
  int keys_;
  DType key_type_;
  std::int64_t key_outer_;
  std::int64_t key_inner_;
  std::size_t extra_bytes_ = 0;  // Of the workspace, after the sort's.
  int group_;
  std::int64_t most_parts_;  // Of a fiber, to fill the device.
};

}  // namespace

std::string write_axis_ops(KernelText& text, const ir::AxisProblem& problem) {
  LoopCode code(text, as_program(problem), 1);
  AxisWriter writer(code, problem, text.traits());
  if (takes_indices(problem.op)) return writer.write_scatter();
  return info(problem.op).types == ir::TypeRule::Order ? writer.write_sort() : writer.write_scan();
}

}  // namespace lazuli::ocl
