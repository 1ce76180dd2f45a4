#include "ir/size_program.hpp"

#include <utility>

#include "ir/hash.hpp"

namespace lazuli::ir {
namespace {

thread_local SizeRecorder* recorder = nullptr;

bool compares(SizeOp op) { return op == SizeOp::Less || op == SizeOp::Equal; }

// What holds for every size needs no instruction. Strides are full of zeros and ones, and only if
// those stay plain numbers can the steps of two layers be seen to be equal.
std::optional<Size> without_instr(SizeOp op, Size a, Size b) {
  const auto is = [](Size size, std::int64_t number) { return size.word() == number; };
  const bool are_same = a.word() == b.word();
  switch (op) {
    using enum SizeOp;
    case Add:
      if (is(a, 0)) return b;
      if (is(b, 0)) return a;
      break;
    case Sub:
      if (are_same) return 0;
      if (is(b, 0)) return a;
      break;
    case Mul:
      if (is(a, 0) || is(b, 1)) return a;
      if (is(b, 0) || is(a, 1)) return b;
      break;
    case Div:
      if (are_same) return 1;
      if (is(a, 0) || is(b, 1)) return a;
      break;
    case Mod:
      if (are_same || is(a, 0) || is(b, 1)) return 0;
      break;
    case Gcd:
      if (is(a, 1) || is(b, 1)) return 1;
      break;
    case Min:
    case Max:
      if (are_same) return a;
      break;
    case Less:
    case Equal:
      if (are_same) return op == Equal ? 1 : 0;
      break;
    case Given:
    case Ask: break;
  }
  return std::nullopt;
}

// An instruction may now run on sizes that a question would have ruled out before it.
std::optional<std::int64_t> checked(SizeOp op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  const bool fails = op == SizeOp::Mul   ? __builtin_mul_overflow(a, b, &result)
                     : op == SizeOp::Add ? __builtin_add_overflow(a, b, &result)
                     : op == SizeOp::Sub ? __builtin_sub_overflow(a, b, &result)
                                         : (op == SizeOp::Div || op == SizeOp::Mod) && b == 0;
  if (fails || result < Size::kLeastNumber) return std::nullopt;
  return Size::compute(op, a, b);
}

}  // namespace

std::int64_t Size::recorded(SizeOp op, std::int64_t a, std::int64_t b) {
  return recorder != nullptr ? recorder->apply(op, a, b).word() : compute(op, a, b);
}

std::int64_t Size::sample_of(std::int64_t word) {
  return recorder != nullptr ? recorder->values()(word) : word;
}

std::int64_t Size::fixed(std::int64_t word) {
  const std::int64_t value = sample_of(word);
  recorded(SizeOp::Equal, word, value);
  return value;
}

// The target takes far longer to answer than all the rest does, so it is asked last.
std::optional<SizeValues> SizeProgram::run(std::span<const std::int64_t> given,
                                           const Target& target) const {
  SizeValues values{std::vector<std::int64_t>(instrs_.size())};
  for (const bool asks : {false, true}) {
    for (std::size_t i = 0; i < instrs_.size(); ++i) {
      const auto& [op, needs_target, outcome, a, b] = instrs_[i];
      if (needs_target != asks) continue;
      const std::optional<std::int64_t> value = op == SizeOp::Given ? given[a.word()]
                                                : op == SizeOp::Ask
                                                    ? questions_[a.word()](target, values)
                                                    : checked(op, values(a), values(b));
      if (!value || (compares(op) && (*value != 0) != outcome)) return std::nullopt;
      values.numbers[i] = *value;
    }
  }
  return values;
}

std::size_t SizeProgram::conditions() const {
  return std::ranges::count_if(instrs_, compares, &Instr::op);
}

std::size_t SizeProgram::bytes() const {
  constexpr std::size_t kQuestionBytes = 2048;  // It holds the work that it is about.
  return instrs_.size() * sizeof(Instr) + questions_.size() * kQuestionBytes;
}

SizeRecorder::SizeRecorder(std::span<const std::int64_t> given) : outer_(recorder) {
  for (std::size_t i = 0; i < given.size(); ++i) add({.op = SizeOp::Given, .a = i}, given[i]);
  recorder = this;
}

SizeRecorder::~SizeRecorder() { recorder = outer_; }

SizeRecorder* SizeRecorder::current() { return recorder; }

std::size_t SizeRecorder::Hash::operator()(const Key& key) const { return hash_words(key); }

Size SizeRecorder::add(SizeProgram::Instr instr, std::int64_t value) {
  program_.instrs_.push_back(instr);
  values_.numbers.push_back(value);
  return SizeValues::name_of(values_.numbers.size() - 1);
}

Size SizeRecorder::apply(SizeOp op, Size a, Size b) {
  if (const std::optional<Size> plain = without_instr(op, a, b)) return *plain;
  const bool is_ordered =
      op == SizeOp::Sub || op == SizeOp::Div || op == SizeOp::Mod || op == SizeOp::Less;
  if (!is_ordered && a.word() > b.word()) std::swap(a, b);
  const auto [known, is_new] =
      known_.try_emplace({static_cast<std::int64_t>(op), a.word(), b.word()});
  if (!is_new) return known->second;
  const auto needs_target = [&](Size size) {
    return size.varies() && program_.instrs_[SizeValues::instr_of(size)].needs_target;
  };
  const std::int64_t value = Size::compute(op, values_(a), values_(b));
  const Size name = add({op, needs_target(a) || needs_target(b), value != 0, a, b}, value);
  return known->second = compares(op) ? Size(value) : name;
}

Size SizeRecorder::ask(std::vector<std::int64_t> key, const Target& target,
                       const std::function<SizeProgram::Question()>& make_question) {
  if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  const std::int64_t answer = program_.questions_.emplace_back(make_question())(target, values_);
  return answers_[std::move(key)] =
             add({SizeOp::Ask, true, false, program_.questions_.size() - 1}, answer);
}

}  // namespace lazuli::ir
