// Scans, sorts and scatters. None uses an atomic, so every run gives the same bits.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/opencl/accumulator.hpp"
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
        problem_(problem),
        vectors_(code.vectors()),
        index_(code.index_type()),
        result_(static_cast<int>(code.program().accesses.size()) - 1),
        values_(result_ - 1),
        fibers_(problem.outer * problem.inner),
        group_(traits.is_gpu ? std::min(traits.max_group, 64) : 1),
        most_parts_(std::max<std::int64_t>(
            1, traits.compute_units * (traits.is_gpu ? 1024 : 1) / fibers_)) {}

  // Each chunk of a fiber is totalled, and then scanned, starting from the totals before it. A
  // float product stays whole, since a chunk of it may overflow where the running product does not.
  KernelCode write_scan() {
    const bool can_cut = problem_.op == Op::Cumsum || !is_floating(problem_.dtype);
    const auto even = static_cast<std::int64_t>(std::sqrt(static_cast<double>(problem_.length)));
    const std::int64_t chunks = can_cut && even >= 32 ? std::min(most_parts_, even) : 1;
    const Accumulator total{vectors_, problem_.op, problem_.dtype};
    const auto chunk_total = [&](std::string_view chunk) {
      return cat("((global ", vectors_.type(problem_.dtype), "*)",
                 code_.workspace(fibers_ * chunks * 8), ")[fiber * parts + ", chunk, ']');
    };
    for (const bool is_last : {false, true}) {
      if (!is_last && chunks == 1) continue;
      begin("parts", chunks);
      total.declare(code_);
      if (is_last && chunks > 1) {
        code_.open("for (", index_, " earlier = 0; earlier < part; ++earlier)");
        total.add(code_, chunk_total("earlier"));
        code_.close();
      }
      declare_share(problem_.length, chunks);
      code_.open("for (", index_, " i1 = first; i1 < end; ++i1)");
      total.add(code_, element(values_, "i1"));
      if (is_last) code_.line(element(result_, "i1"), " = ", total.name(), ';');
      code_.close();
      if (!is_last) code_.line(chunk_total("part"), " = ", total.name(), ';');
      end(is_last ? "scan" : "scan_totals", chunks);
    }
    return code_.finish(cat("the axis in ", chunks, chunks == 1 ? " chunk" : " chunks"));
  }

  // A merge sort of positions, in which each work-item finds the place of one: within a short run
  // by counting, and then in each merge by a binary search of the other run. If few positions are
  // wanted, it sorts only the candidates that `write_selection` leaves.
  KernelCode write_sort() {
    constexpr std::int64_t kRun = 32;
    const std::int64_t parts = selecting_parts();
    const std::int64_t length = parts > 0 ? parts * problem_.result_length : problem_.length;
    const int merges = std::bit_width(static_cast<std::uint64_t>((length - 1) / kRun));
    const auto order = [&](const std::string& turn) {
      const std::int64_t half = fibers_ * length;
      return cat("(global ", index_, "*)", code_.workspace(2 * half * (index_ == "int" ? 4 : 8)),
                 " + (", turn, " & 1) * ", code_.number("elements", half), " + fiber * ",
                 code_.number("length", length));
    };
    const auto candidate = [&](const std::string& number) {
      return parts > 0 ? cat('(', order("1"), ")[", number, ']') : number;
    };
    if (parts > 0) write_selection(parts, order("1"));

    begin("length", length);
    declare_element("own", candidate("part"));
    code_.line(index_, " place = part / ", kRun, " * ", kRun, ';');
    code_.open("for (", index_, " k = place, end = min(k + ", kRun, ", length); k < end; ++k)");
    declare_element("other", candidate("k"));
    code_.line("place += ", comes_first("other", "own"), ';');
    code_.close();
    code_.line('(', order("0"), ")[place] = own_at;");
    end("sort_runs", length);

    begin("length", length);
    const std::string round = code_.round();
    code_.line("global const ", index_, "* from = ", order(round), ';');
    code_.line("const ", index_, " run = (", index_, ')', kRun, " << ", round,
               ", start = part & -run, partner = start ^ run;");
    declare_element("own", "from[part]");
    code_.line(index_, " low = partner, high = min(partner + run, length);");
    code_.open("while (low < high)");
    code_.line("const ", index_, " middle = low + (high - low) / 2;");
    declare_element("other", "from[middle]");
    code_.line("if (", comes_first("other", "own"), ") low = middle + 1; else high = middle;");
    code_.close();
    code_.line('(', order(cat('~', round)),
               ")[min(start, partner) + (part - start) + (low - partner)] = own_at;");
    end("sort_merge", length, merges);

    begin("kept", problem_.result_length);
    code_.line(element(result_, "part"), " = (", order(code_.number("merges", merges)), ")[part];");
    end("sort_store", problem_.result_length);
    return code_.finish(cat(parts > 0 ? cat("the first of ", parts, " parts, in ") : "",
                            "an axis of ", kRun, " and ", merges, " merges"));
  }

  // A work-item owns a part of a fiber of the result, and applies in order the updates that fall
  // there.
  KernelCode write_scatter() {
    const std::int64_t parts = std::min<std::int64_t>(
        {most_parts_, problem_.result_length, ir::ceil_div<std::int64_t>(problem_.length, 64)});
    begin("parts", parts);
    declare_share(problem_.result_length, parts);
    code_.open("for (", index_, " k = 0; k < ", code_.number("updates", problem_.length), "; ++k)");
    code_.line("const ", index_, " target = ", element(0, "k"), ';');
    code_.line("if (target < first || target >= end) continue;");
    code_.line("const ", memory_type(problem_.dtype), " update = ", element(values_, "k"), ';');
    code_.line("global ", memory_type(problem_.dtype), "* place = &", element(result_, "target"),
               ';');
    code_.line(
        "*place = ",
        problem_.op == Op::Scatter
            ? "update"
            : Accumulator{vectors_, problem_.op, problem_.dtype}.combined("(*place)", "update"),
        ';');
    code_.close();
    end("scatter", parts);
    return code_.finish(cat("the axis in ", parts, parts == 1 ? " part" : " parts"));
  }

 private:
  // Each fiber has `count` work-items, which `part` numbers. Neighbours take neighbouring fibers.
  void begin(const std::string& name, std::int64_t count) {
    const std::string parts = code_.number(name, count);
    const std::string inner = code_.size(kInner);
    code_.line("const ", index_, " item = get_global_id(0), i2 = item % ", inner,
               ", part = item / ", inner, " % ", parts, ';');
    code_.line("const ", index_, " i0 = item / ", inner, " / ", parts, ", fiber = i0 * ", inner,
               " + i2;");
    code_.line("if (i0 >= ", code_.size(kOuter), ") return;");
  }
  void end(std::string_view kind, std::int64_t count, int rounds = 1) {
    code_.end_function(kind, group_, ir::ceil_div<std::int64_t>(fibers_ * count, group_), rounds);
  }

  void declare_share(std::int64_t extent, std::int64_t parts) {
    const std::string share = code_.number("share", ir::ceil_div(extent, parts));
    code_.line("const ", index_, " first = part * ", share, ", end = min(first + ", share, ", ",
               code_.number("extent", extent), ");");
  }

  std::string element(int access, std::string_view along) {
    const std::string base = code_.pointer(access);
    return cat(base, '[', substitute(code_.position(access), {{cat('i', kAlong), along}}), ']');
  }

  // Declares the element of the fiber at a position as `name`, and that position as `name`_at.
  void declare_element(std::string_view name, const std::string& position) {
    const std::string at = cat(name, "_at");
    code_.line("const ", index_, ' ', at, " = ", position, ';');
    code_.line("const ", vectors_.type(problem_.dtype), ' ', name, " = ",
               vectors_.load(problem_.dtype, cat('&', element(values_, at)), {}), ';');
  }

  // For two of those. Of equal elements, the earlier comes first.
  [[nodiscard]] std::string comes_first(std::string_view one, std::string_view other) const {
    const auto precedes = [&](std::string_view a, std::string_view b) {
      if (problem_.op == Op::ArgsortDescending) std::swap(a, b);
      return is_floating(problem_.dtype) ? cat("(!isnan(", a, ") && !(", a, " >= ", b, "))")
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
    const std::string kept = code_.number("kept", problem_.result_length);
    code_.line("global ", index_, "* heap = ", candidates, " + part * ", kept, ';');
    code_.open("for (", index_, " k = 0, count = (", code_.number("extent", problem_.length),
               " - part - 1) / parts + 1; k < count; ++k)");
    declare_element("own", "k * parts + part");
    code_.open("if (k >= kept)");
    declare_element("last", "heap[0]");
    code_.line("if (", comes_first("last", "own"), ") continue;");
    code_.close();
    code_.line(index_, " hole = k < kept ? kept - 1 - k : 0;");
    code_.open("while (2 * hole + 1 < kept)");
    declare_element("left", "heap[2 * hole + 1]");
    declare_element("right", "heap[min(2 * hole + 2, kept - 1)]");
    code_.line("const ", index_, " child = 2 * hole + 1 + ", comes_first("left", "right"), ';');
    declare_element("later", "heap[child]");
    code_.line("if (", comes_first("later", "own"), ") break;");
    code_.line("heap[hole] = later_at;");
    code_.line("hole = child;");
    code_.close();
    code_.line("heap[hole] = own_at;");
    code_.close();
    end("select", parts);
  }

  LoopCode& code_;
  const ir::AxisProblem& problem_;
  const Vectors& vectors_;
  std::string index_;
  int result_;  // These two are accesses.
  int values_;
  std::int64_t fibers_;
  int group_;
  std::int64_t most_parts_;  // Of a fiber, to fill the device.
};

}  // namespace

KernelCode write_axis_ops(const ir::AxisProblem& problem, std::vector<Operand> operands,
                          const Traits& traits) {
  LoopCode code(as_program(problem), std::move(operands), traits, 1);
  AxisWriter writer(code, problem, traits);
  if (takes_indices(problem.op)) return writer.write_scatter();
  return info(problem.op).types == ir::TypeRule::Order ? writer.write_sort() : writer.write_scan();
}

}  // namespace lazuli::ocl
