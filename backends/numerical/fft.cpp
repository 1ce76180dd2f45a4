// Fits a transform of any length to the vector code, in three layers.
//
// - Real numbers are transformed as half as many complex ones, and untangled.
// - A length with a large prime factor is a convolution of a longer, smooth one (Bluestein).
// - A smooth length has a fiber in each lane. If the fibers are too few, or too long for the cache,
//   each is taken as a matrix, whose columns and then rows are such fibers (Bailey's four steps).
#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/numerical/call.hpp"
#include "backends/numerical/fft_tables.hpp"
#include "runtime/cache.hpp"
#include "runtime/cached.hpp"
#include "runtime/clearable.hpp"
#include "runtime/immortal.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::numerical {
namespace {

using ir::Op;

constexpr std::int64_t kShortestMatrix = 256, kShortestShared = 1 << 14, kPiece = 1 << 12;
constexpr std::size_t kLongestLaneBytes = std::size_t{1} << 20;
// A plan holds no tables, since there may be one for every length.
constexpr std::size_t kMostTables = 256, kMostTableBytes = std::size_t{128} << 20;

// All that the tables depend on.
struct Form {
  std::int64_t signal = 1;
  bool is_halved = false;
  std::int64_t length = 1;  // Of the complex transform.
  std::int64_t smooth = 1;  // The same, or that of its convolution.
  std::int64_t height = 1;  // Of the matrix, or 1 if there is none.
  int vector_bytes = 0;
};

// The one that leaves the fewest lanes idle, and then the squarest.
std::int64_t choose_height(std::int64_t length, std::int64_t lanes) {
  const auto cost = [&](std::int64_t height) {
    const std::int64_t width = length / height;
    return ir::round_up(width, lanes) * height + ir::round_up(height, lanes) * width +
           lanes * (width + height);
  };
  std::int64_t best = 1;
  for (std::int64_t height = 2; height * height <= length; ++height) {
    if (length % height == 0 && cost(height) < cost(best)) best = height;
  }
  return best;
}

template <class T>
struct Tables {
  Stages<T> columns;
  Stages<T> rows;
  Turns<T> turns;
  std::vector<std::complex<T>> tangle;
  std::vector<std::complex<T>> chirp;   // w^(k^2 / 2).
  std::vector<std::complex<T>> filter;  // The transform of its conjugate, over the smooth length.
  std::optional<runtime::Cached> counted;

  [[nodiscard]] std::size_t cached_bytes() const {
    return sizeof(std::complex<T>) *
               (tangle.size() + chirp.size() + filter.size() + 2 * rows.length) +
           sizeof(T) * turns.in_lanes.size();
  }
};

template <class T>
struct TableCache {
  runtime::Cache<Tables<T>> tables{kMostTables, kMostTableBytes};
  runtime::Clearable clearable{[this] { tables.clear(); }};
};

template <class T>
class Fft final : public Call {
 public:
  Fft(const ir::LibraryCall& call, int threads, int vector_bytes)
      : op_(call.op),
        is_inverse_(op_ == Op::Ifft || op_ == Op::Irfft),
        code_(lane_code<T>(vector_bytes)),
        outer_(call.outer),
        inner_(call.columns),
        runs_inside_(inner_ > 1 && (2 * inner_ >= code_.lanes || inner_ >= outer_)) {
    const bool is_real = op_ == Op::Rfft || op_ == Op::Irfft;
    const std::int64_t n = call.rows, side_by_side = runs_inside_ ? inner_ : outer_;
    form_ = {n, is_real && n % 2 == 0, n, n, 1, vector_bytes};
    if (form_.is_halved) form_.length /= 2;
    form_.smooth = is_smooth(form_.length) ? form_.length : next_fast_length(2 * form_.length - 1);
    const bool is_long = 2 * vector_bytes * static_cast<std::size_t>(form_.smooth) >
                         kLongestLaneBytes * (runs_inside_ ? 16 : 1);
    if (form_.smooth >= kShortestMatrix && (2 * side_by_side <= code_.lanes || is_long))
      form_.height = choose_height(form_.smooth, code_.lanes);
    group_ = form_.height > 1 ? 1 : std::min(code_.lanes, side_by_side);
    groups_ = ir::ceil_div(side_by_side, group_);
    tasks_ = groups_ * (runs_inside_ ? outer_ : inner_);
    const int worthwhile = runtime::threads_for(ir::multiply_adds(call) / 4, threads);
    const bool shares_fibers =
        form_.height > 1 && form_.smooth >= kShortestShared && tasks_ < 4 * worthwhile;
    helpers_ = shares_fibers ? worthwhile : 1;
    workers_ = shares_fibers ? 1 : static_cast<int>(std::min<std::int64_t>(worthwhile, tasks_));

    const auto place = [&](std::int64_t elements) {
      return std::exchange(worker_bytes_, worker_bytes_ + ir::round_up(elements * sizeof(Complex),
                                                                       ir::kCacheLineBytes));
    };
    place(helpers_ * code_.lanes * width());
    matrix_at_ = place(form_.height > 1 ? width() * padded_height() : 0);
    convolved_at_ = place(is_convolved() ? group_ * form_.smooth : 0);
    widened_at_ = place(is_real && !form_.is_halved ? group_ * n : 0);
  }

  void run(std::span<std::byte* const> buffers, std::byte* scratch) const override {
    static runtime::Immortal<TableCache<T>> cache;
    const auto tables = cache.value.tables.find_or_make(
        ir::Dims{form_.signal, form_.length, form_.height, form_.vector_bytes},
        [&]() -> std::shared_ptr<const Tables<T>> {
          const std::shared_ptr<Tables<T>> made = make_tables(scratch);
          made->counted.emplace(made->cached_bytes());
          return made;
        });
    runtime::parallel_for_each(tasks_, workers_, [&](std::int64_t task, int worker) {
      const std::int64_t first = task % groups_ * group_, other = task / groups_;
      const Group group{*tables, std::min(group_, (runs_inside_ ? inner_ : outer_) - first),
                        scratch + worker * worker_bytes_};
      const std::int64_t n = form_.signal, terms = n / 2 + 1;
      const auto complex = [&](int buffer) { return reinterpret_cast<Complex*>(buffers[buffer]); };
      const auto real = [&](int buffer) {
        return reinterpret_cast<T*>(buffers[buffer]) + first * n;
      };
      if (op_ == Op::Rfft) return from_real(group, real(0), {complex(1) + first * terms, 1, terms});
      if (op_ == Op::Irfft) return to_real(group, {complex(0) + first * terms, 1, terms}, real(1));
      const auto fibers = [&](int buffer) {
        return runs_inside_
                   ? Fibers<T>{complex(buffer) + other * n * inner_ + first, inner_, 1}
                   : Fibers<T>{complex(buffer) + first * n * inner_ + other, inner_, n * inner_};
      };
      any_length(group, fibers(0), fibers(1));
    });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return workers_ * worker_bytes_; }

  [[nodiscard]] std::string implementation() const override {
    const int threads = workers_ * helpers_;
    return cat("a length of ", form_.signal,
               form_.is_halved ? cat(", as ", form_.length, " complex numbers") : "",
               is_convolved() ? cat(", as a convolution of ", form_.smooth) : "",
               form_.height > 1 ? cat(", in two passes of ", form_.height, " and ", width()) : "",
               ", in ", code_.lanes, " lanes, ", threads, threads == 1 ? " thread" : " threads");
  }

 private:
  using Complex = std::complex<T>;

  // The fibers of one task.
  struct Group {
    const Tables<T>& tables;
    std::int64_t count;
    std::byte* scratch;

    [[nodiscard]] Complex* at(std::size_t bytes) const {
      return reinterpret_cast<Complex*>(scratch + bytes);
    }
  };

  [[nodiscard]] bool is_convolved() const { return form_.smooth != form_.length; }
  [[nodiscard]] std::int64_t width() const { return form_.smooth / form_.height; }
  // Rows that are a power of two apart would share a few sets of the cache.
  [[nodiscard]] std::int64_t padded_height() const {
    return (ir::ceil_div(form_.height, code_.lanes) | 1) * code_.lanes;
  }

  [[nodiscard]] std::shared_ptr<Tables<T>> make_tables(std::byte* scratch) const {
    const auto tables = std::make_shared<Tables<T>>();
    tables->rows = make_stages<T>(width());
    if (form_.height > 1) {
      tables->columns = make_stages<T>(form_.height);
      tables->turns = Roots(form_.smooth).template turns<T>(form_.height, code_.lanes);
    }
    const std::int64_t n = form_.length;
    if (!form_.is_halved && !is_convolved()) return tables;
    const Roots halves(2 * n);
    for (std::int64_t k = 0; form_.is_halved && k <= n / 2; ++k) {
      const Complex w = halves.at<T>(k);
      tables->tangle.emplace_back(w.imag(), -w.real());
    }
    if (!is_convolved()) return tables;
    tables->chirp.resize(n);
    tables->filter.resize(form_.smooth);
    for (std::int64_t k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
      tables->chirp[k] = halves.at<T>(square);
      tables->filter[k] = tables->filter[k > 0 ? form_.smooth - k : 0] =
          std::conj(tables->chirp[k]) / static_cast<T>(form_.smooth);
    }
    smooth({*tables, 1, scratch}, {tables->filter.data()}, {tables->filter.data()}, false);
    return tables;
  }

  // Calls body(fiber, first, last) on ranges that cover each fiber.
  void for_ranges(const Group& group, std::int64_t count, const auto& body) const {
    for (std::int64_t fiber = 0; fiber < group.count; ++fiber) {
      runtime::parallel_for(ir::ceil_div(count, kPiece), helpers_,
                            [&](std::int64_t first, std::int64_t last, int /*helper*/) {
                              body(fiber, std::min(first * kPiece, count),
                                   std::min(last * kPiece, count));
                            });
    }
  }

  void smooth(const Group& group, Fibers<T> from, Fibers<T> to, bool is_inverse) const {
    const Tables<T>& tables = group.tables;
    if (form_.height == 1)
      return code_.transform({&tables.rows, from, to, group.count, is_inverse, group.scratch});
    const auto pass = [&](const Stages<T>& stages, Fibers<T> in, Fibers<T> out,
                          const Turns<T>* turns) {
      const std::int64_t fibers = form_.smooth / stages.length, lanes = code_.lanes;
      runtime::parallel_for_each(
          ir::ceil_div(fibers, lanes), helpers_, [&](std::int64_t task, int helper) {
            const std::int64_t first = task * lanes;
            code_.transform({&stages, in.from(first), out.from(first),
                             std::min(lanes, fibers - first), is_inverse,
                             group.scratch + helper * lanes * width() * sizeof(Complex), turns,
                             first});
          });
    };
    Complex* matrix = group.at(matrix_at_);
    pass(tables.columns, {from.data, from.step * width(), from.step}, {matrix, 1, padded_height()},
         &tables.turns);
    pass(tables.rows, {matrix, padded_height(), 1}, {to.data, to.step * form_.height, to.step},
         nullptr);
  }

  // The inverse transform has the conjugates of the same factors.
  void multiply(const Group& group, Fibers<T> from, const std::vector<Complex>& factors,
                Fibers<T> to) const {
    const T sign = is_inverse_ ? -1 : 1;
    for_ranges(group, std::ssize(factors),
               [&](std::int64_t fiber, std::int64_t first, std::int64_t last) {
                 const Complex* in = from.from(fiber).data;
                 Complex* out = to.from(fiber).data;
                 for (std::int64_t k = first; k < last; ++k) {
                   const T a = in[k * from.step].real(), b = in[k * from.step].imag();
                   const T x = factors[k].real(), y = sign * factors[k].imag();
                   out[k * to.step] = {a * x - b * y, a * y + b * x};
                 }
               });
  }

  void any_length(const Group& group, Fibers<T> from, Fibers<T> to) const {
    if (!is_convolved()) return smooth(group, from, to, is_inverse_);
    const Fibers<T> longer{group.at(convolved_at_), 1, form_.smooth};
    multiply(group, from, group.tables.chirp, longer);
    for (std::int64_t fiber = 0; fiber < group.count; ++fiber)
      std::fill(longer.from(fiber).data + form_.length, longer.from(fiber + 1).data, Complex());
    smooth(group, longer, longer, false);
    multiply(group, longer, group.tables.filter, longer);
    smooth(group, longer, longer, true);
    multiply(group, longer, group.tables.chirp, to);
  }

  void tangle(const Group& group, Fibers<T> from, Fibers<T> to) const {
    for_ranges(
        group, form_.length / 2, [&](std::int64_t fiber, std::int64_t first, std::int64_t last) {
          code_.tangle({from.from(fiber).data, to.from(fiber).data, group.tables.tangle.data(),
                        form_.length, first + 1, last + 1, is_inverse_});
        });
  }

  void from_real(const Group& group, T* from, Fibers<T> to) const {
    const std::int64_t n = form_.length;
    if (form_.is_halved) {
      any_length(group, {reinterpret_cast<Complex*>(from), 1, n}, to);
      tangle(group, to, to);
    } else {
      const Fibers<T> widened{group.at(widened_at_), 1, n};
      std::copy_n(from, group.count * n, widened.data);
      any_length(group, widened, widened);
      for (std::int64_t fiber = 0; fiber < group.count; ++fiber)
        std::copy_n(widened.from(fiber).data, to.gap, to.from(fiber).data);
    }
    for (std::int64_t fiber = 0; fiber < group.count; ++fiber) {
      Complex* terms = to.from(fiber).data;
      const Complex first = terms[0];
      terms[0] = form_.is_halved ? first.real() + first.imag() : first.real();
      if (form_.is_halved) terms[n] = first.real() - first.imag();
    }
  }

  void to_real(const Group& group, Fibers<T> from, T* to) const {
    const std::int64_t n = form_.length;
    const Fibers<T> whole{form_.is_halved ? reinterpret_cast<Complex*>(to) : group.at(widened_at_),
                          1, n};
    if (form_.is_halved) tangle(group, from, whole);
    for (std::int64_t fiber = 0; fiber < group.count; ++fiber) {
      const Complex* terms = from.from(fiber).data;
      Complex* own = whole.from(fiber).data;
      const T first = terms[0].real(), last = terms[from.gap - 1].real();
      own[0] = form_.is_halved ? Complex(first + last, first - last) : first;
      for (std::int64_t k = 1; !form_.is_halved && k < from.gap; ++k) {
        own[k] = terms[k];
        own[n - k] = std::conj(terms[k]);
      }
    }
    any_length(group, whole, whole);
    if (!form_.is_halved)
      std::transform(whole.data, whole.from(group.count).data, to,
                     [](const Complex& z) { return z.real(); });
  }

  Op op_;
  bool is_inverse_;
  LaneCode<T> code_;
  std::int64_t outer_;
  std::int64_t inner_;
  bool runs_inside_;  // The fibers of a group are neighbours along the inner axes.
  Form form_;
  std::int64_t group_ = 1;   // The fibers of a task.
  std::int64_t groups_ = 1;  // Along that axis.
  std::int64_t tasks_ = 1;
  int workers_ = 1;  // That share the tasks.
  int helpers_ = 1;  // That share one fiber.
  // In a worker's scratch, after the buffers of the lanes.
  std::size_t matrix_at_ = 0;
  std::size_t convolved_at_ = 0;
  std::size_t widened_at_ = 0;
  std::size_t worker_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Call> make_fft(const ir::LibraryCall& call, int threads, int vector_bytes) {
  if (ir::part_type(call.dtype) == DType::Float32)
    return std::make_unique<Fft<float>>(call, threads, vector_bytes);
  return std::make_unique<Fft<double>>(call, threads, vector_bytes);
}

}  // namespace lazuli::numerical
