// Contracts two operands at a time, as a batched matmul, in the order that takes the least work.
#include <algorithm>
#include <functional>
#include <map>

#include "frontend/lazy/record.hpp"
#include "frontend/ops/contraction_order.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

namespace {

// A letter for each axis. Those under an ellipsis are negative: -1 for the last, and so on.
using Labels = ir::Dims;
using ir::contains;

struct Term {
  NDArray array;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

// `rank` counts all axes of the term, or only those that its ellipsis stands for.
Labels parse_labels(std::string_view text, std::int64_t rank, bool counts_ellipsis) {
  const std::size_t dots = text.find(kEllipsis);
  const std::int64_t letters =
      std::ssize(text) - (dots == std::string_view::npos ? 0 : std::ssize(kEllipsis));
  Labels labels;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (i == dots) {
      labels = ir::joined({labels, ir::counting(counts_ellipsis ? -rank : letters - rank, 0)});
      i += kEllipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail("the term \"", text, "\" may have only letters and one ellipsis");
    }
  }
  return labels;
}

Labels chosen(const Labels& labels, const std::function<bool(std::int64_t)>& is_wanted) {
  Labels kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), is_wanted);
  return kept;
}

NDArray arranged(const Term& term, const Labels& labels) {
  ir::Dims order;
  for (const std::int64_t label : labels)
    order.push_back(std::ranges::find(term.labels, label) - term.labels.begin());
  return transpose(term.array, order);
}

// A label that occurs twice in a term selects the diagonal.
Term without_repeats(Term term) {
  for (std::size_t second = term.labels.size(); second-- > 0;) {
    const auto first = static_cast<std::size_t>(
        std::ranges::find(term.labels, term.labels[second]) - term.labels.begin());
    if (first == second) continue;
    const std::int64_t size = term.array.shape(first);
    if (size != term.array.shape(second))
      fail("axes ", first, " and ", second, " of ", term.array.shape(),
           " have one letter, but not one size");
    ir::Dims others = chosen(ir::counting(0, std::ssize(term.labels)),
                             [&](std::size_t axis) { return axis != first && axis != second; });
    const NDArray square = transpose(
        term.array,
        ir::joined(
            {others, {static_cast<std::int64_t>(first), static_cast<std::int64_t>(second)}}));
    const NDArray flat =
        reshape(square, ir::joined({ir::permuted(term.array.shape(), others), {size * size}}));
    others.push_back(static_cast<std::int64_t>(first));
    return without_repeats(
        {flat(ellipsis, Slice{.step = size + 1}), ir::permuted(term.labels, others)});
  }
  return term;
}

class Contraction {
 public:
  Contraction(std::string_view subscripts, const std::vector<NDArray>& operands) {
    std::string text(subscripts);
    std::erase(text, ' ');
    const std::size_t arrow = std::min(text.find("->"), text.size());
    std::string_view inputs = std::string_view(text).substr(0, arrow);
    if (const auto count = std::ranges::count(inputs, ',') + 1; count != std::ssize(operands)) {
      fail('"', subscripts, "\" names ", count, " operands, and ", operands.size(), " were given");
    }
    dtype_ = operands[0].dtype();
    for (const NDArray& operand : operands)
      dtype_ = ir::promote(Operation::site(), dtype_, operand.dtype());
    for (const NDArray& operand : operands) {
      const std::string_view term = inputs.substr(0, inputs.find(','));
      inputs.remove_prefix(std::min(term.size() + 1, inputs.size()));
      add_term(term, operand.astype(dtype_));
    }
    find_output(arrow < text.size() ? std::optional(text.substr(arrow + 2)) : std::nullopt);
  }

  NDArray result() {
    for (Term& term : terms_) term = summed(term);
    std::vector<LetterSet> operands;
    for (const Term& term : terms_) operands.push_back(set_of(term.labels));
    std::vector<double> sizes;
    for (const auto& [label, size] : sizes_) sizes.push_back(static_cast<double>(size));
    for (const auto& [first, second] : order_contractions(operands, set_of(output_), sizes)) {
      terms_[first] = contracted(terms_[first], terms_[second]);
      terms_.erase(terms_.begin() + second);
    }
    return arranged(terms_[0], output_);
  }

 private:
  void add_term(std::string_view text, const NDArray& operand) {
    const Labels labels = parse_labels(text, operand.ndim(), false);
    if (std::ssize(labels) != operand.ndim())
      fail("the term \"", text, "\" does not fit the shape ", operand.shape());
    for (const std::int64_t label : labels) ++uses_[label];
    const Term& term = terms_.emplace_back(without_repeats({operand, labels}));
    for (std::size_t axis = 0; axis < term.labels.size(); ++axis) {
      const std::int64_t size = term.array.shape(axis);
      std::int64_t& known = sizes_.try_emplace(term.labels[axis], size).first->second;
      if (known == 1) known = size;
      if (size != known && size != 1)
        fail("the term \"", text, "\" of shape ", operand.shape(), " has size ", size,
             " where an earlier one has ", known);
    }
  }

  // Without an arrow: the ellipsis, and then the letters that occur once, in alphabetical order.
  void find_output(const std::optional<std::string>& text) {
    const std::int64_t dots =
        sizes_.empty() ? 0 : std::max<std::int64_t>(-sizes_.begin()->first, 0);
    if (text) output_ = parse_labels(*text, dots, true);
    for (const auto& [label, count] : uses_) {
      if (!text && (label < 0 || count == 1)) output_.push_back(label);
    }
    for (const std::int64_t label : output_) {
      if (!sizes_.contains(label) || std::ranges::count(output_, label) > 1)
        fail("the result's letter ", static_cast<char>(label),
             " must occur once there, and in an operand");
    }
  }

  [[nodiscard]] bool is_needed(std::int64_t label, const Term& except,
                               const Term& and_except) const {
    return contains(output_, label) || std::ranges::any_of(terms_, [&](const Term& term) {
             return &term != &except && &term != &and_except && contains(term.labels, label);
           });
  }

  // Over the letters that nothing else has.
  [[nodiscard]] Term summed(const Term& term) const {
    const ir::Dims axes = chosen(ir::counting(0, term.array.ndim()), [&](std::int64_t axis) {
      return !is_needed(term.labels[axis], term, term);
    });
    if (axes.empty()) return term;
    return {sum(term.array, axes).astype(dtype_),
            chosen(term.labels, [&](std::int64_t label) { return is_needed(label, term, term); })};
  }

  [[nodiscard]] LetterSet set_of(const Labels& labels) const {
    LetterSet letters;
    for (const std::int64_t label : labels)
      letters.set(std::distance(sizes_.begin(), sizes_.find(label)));
    return letters;
  }

  [[nodiscard]] Term contracted(const Term& a, const Term& b) const {
    const Labels rows =
        chosen(a.labels, [&](std::int64_t label) { return !contains(b.labels, label); });
    const Labels columns =
        chosen(b.labels, [&](std::int64_t label) { return !contains(a.labels, label); });
    const Labels batch = chosen(a.labels, [&](std::int64_t label) {
      return contains(b.labels, label) && is_needed(label, a, b);
    });
    const Labels depth = chosen(a.labels, [&](std::int64_t label) {
      return contains(b.labels, label) && !is_needed(label, a, b);
    });
    const auto sizes = [&](const Labels& labels) {
      Shape shape;
      for (const std::int64_t label : labels) shape.push_back(sizes_.at(label));
      return shape;
    };
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      const NDArray ordered = arranged(term, ir::joined({batch, down, across}));
      const Shape own = ir::part(ordered.shape(), 0, batch.size());
      return reshape(
          broadcast_to(ordered, ir::joined({own, sizes(down), sizes(across)})),
          ir::joined({own, {ir::element_count(sizes(down)), ir::element_count(sizes(across))}}));
    };
    const NDArray left = matrices(a, rows, depth), right = matrices(b, depth, columns);
    const NDArray product = depth.empty() ? left * right : matmul(left, right);
    return {reshape(product, ir::joined({ir::part(product.shape(), 0, batch.size()), sizes(rows),
                                         sizes(columns)})),
            ir::joined({batch, rows, columns})};
  }

  std::vector<Term> terms_;
  std::map<std::int64_t, std::int64_t> sizes_;
  std::map<std::int64_t, int> uses_;
  Labels output_;
  DType dtype_ = DType::Unknown;
};

}  // namespace

NDArray einsum(std::string_view subscripts, const std::vector<NDArray>& operands,
               SourceLocation where) {
  const Operation operation("einsum", where);
  return Contraction(subscripts, operands).result();
}

}  // namespace lazuli
