// Where a model's random numbers come from.
//
// A model with random operators has one more input, `kRandomKeys`, so that one plan serves every
// call and every seed. It holds two uint64s, which change with each call. The second is for nodes
// with a `seed` attribute, and differs from the first only if the caller has given no seed: it then
// starts from 0, so that those nodes draw the same numbers in every process.
#pragma once

#include <array>
#include <atomic>

#include "frontend/onnx/program.hpp"

namespace lazuli::onnx {

// The keys of a sequence of calls. Any thread may use it.
class Seeds {
 public:
  // Starts from the system's entropy.
  Seeds();
  // Throws unless it is an integer, or a 0-d array of one.
  explicit Seeds(const NDArrayOrScalar& seed);

  // Those that the next call will have.
  [[nodiscard]] NDArray next_keys(Device device) const { return keys(calls_, device); }
  // The same, and counts that call.
  NDArray take_keys(Device device) { return keys(calls_++, device); }
  // False if a call with these inputs would freeze its keys into a function, which the caller
  // expects to draw afresh.
  [[nodiscard]] bool may_record(const Arrays& inputs) const;

 private:
  enum class Source : std::uint8_t { Entropy, Caller, CompiledFunction };

  [[nodiscard]] NDArray keys(std::uint64_t call, Device device) const;

  Source source_ = Source::Entropy;
  std::array<std::uint64_t, 2> first_{};
  NDArray traced_;  // In place of those, if the seed has no value yet.
  std::atomic<std::uint64_t> calls_ = 0;
};

// The keys of the first call with this seed.
NDArray keys_of(const NDArray& seed);
// The input of a graph that takes the seed. Its name is none of these.
NDArray seed_placeholder(const std::vector<TensorInfo>& inputs);
// The key of a random node that has run `repetition` times before in this call.
NDArray key_for(const Node& node, const NDArray& keys, std::uint64_t repetition);

}  // namespace lazuli::onnx
