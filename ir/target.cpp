#include "ir/target.hpp"

#include <cmath>

#include "ir/each_size.hpp"

namespace lazuli::ir {

Size Target::estimate(Estimator estimator, const Work& work, Size argument) const {
  const auto answer = [estimator](const Target& target, const Work& plain, std::int64_t number) {
    return std::llround(std::min(estimator(target, plain, number), static_cast<double>(kNever)));
  };
  SizeRecorder* recorder = SizeRecorder::current();
  if (recorder == nullptr) return answer(*this, work, argument);
  std::vector<std::int64_t> key{reinterpret_cast<std::intptr_t>(estimator), argument.word()};
  append_key(key, work);
  if (std::ranges::none_of(key, [](Size word) { return word.varies(); }))
    return answer(*this, work, argument);
  return recorder->ask(std::move(key), *this, [&] {
    return [answer, work, argument](const Target& target, const SizeValues& values) {
      return answer(target, with_numbers(work, values), values(argument));
    };
  });
}

Size Target::cost(const Work& work) const {
  return estimate(
      [](const Target& target, const Work& plain, std::int64_t /*argument*/) {
        const std::optional<Choice> choice = target.choose(plain);
        return choice ? choice->cost : HUGE_VAL;
      },
      work);
}

}  // namespace lazuli::ir
