// All that the passes did with the sizes of one graph: their arithmetic, their questions to the
// target, and the outcome of each comparison.
//
// Given other sizes, it does the same again in microseconds. If every comparison comes out as it
// did, the passes would have taken the same path, and made the same plan with these other numbers.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/size.hpp"

namespace lazuli::ir {

class Target;

// What each instruction came to.
class SizeValues {
 public:
  // The word that names an instruction.
  static Size name_of(std::size_t instr) { return kFirstName + static_cast<std::int64_t>(instr); }
  static std::size_t instr_of(Size name) { return name.word() - kFirstName; }

  [[nodiscard]] std::int64_t operator()(Size size) const {
    return size.varies() ? numbers[instr_of(size)] : size.word();
  }

  std::vector<std::int64_t> numbers;

 private:
  static constexpr std::int64_t kFirstName = std::numeric_limits<std::int64_t>::min();
};

class SizeProgram {
 public:
  using Question = std::function<std::int64_t(const Target& target, const SizeValues& values)>;

  // Nothing if a condition fails.
  [[nodiscard]] std::optional<SizeValues> run(std::span<const std::int64_t> given,
                                              const Target& target) const;

  [[nodiscard]] std::size_t conditions() const;
  [[nodiscard]] std::size_t bytes() const;

 private:
  friend class SizeRecorder;

  struct Instr {
    SizeOp op = SizeOp::Given;
    bool needs_target = false;
    bool outcome = false;  // Of a comparison.
    Size a = 0;            // For Given and Ask, which one it is.
    Size b = 0;
  };

  std::vector<Instr> instrs_;
  std::vector<Question> questions_;
};

// While it lives, this thread's Sizes write its program.
class SizeRecorder {
 public:
  explicit SizeRecorder(std::span<const std::int64_t> given);
  SizeRecorder(const SizeRecorder&) = delete;
  SizeRecorder& operator=(const SizeRecorder&) = delete;
  ~SizeRecorder();

  // Null if there is none.
  static SizeRecorder* current();

  [[nodiscard]] static Size given(std::size_t number) { return SizeValues::name_of(number); }
  [[nodiscard]] const SizeValues& values() const { return values_; }

  Size apply(SizeOp op, Size a, Size b);
  // Questions with one key are asked once.
  Size ask(std::vector<std::int64_t> key, const Target& target,
           const std::function<SizeProgram::Question()>& make_question);

  [[nodiscard]] SizeProgram finish() { return std::move(program_); }

 private:
  using Key = std::array<std::int64_t, 3>;
  struct Hash {
    std::size_t operator()(const Key& key) const;
  };

  Size add(SizeProgram::Instr instr, std::int64_t value);

  SizeRecorder* outer_;
  SizeProgram program_;
  SizeValues values_;
  std::unordered_map<Key, Size, Hash> known_;
  std::map<std::vector<std::int64_t>, Size> answers_;
};

}  // namespace lazuli::ir
