#include "frontend/onnx/seeds.hpp"

#include <algorithm>
#include <bit>
#include <random>

#include "lazuli/lazuli.hpp"

namespace lazuli::onnx {
namespace {

// The generator gives unrelated numbers for any two keys, so keys only have to differ. Each count
// therefore moves a key by a large odd number of its own.
constexpr std::uint64_t kPerCall = 0x9e3779b97f4a7c15;
constexpr std::uint64_t kPerNode = 0xbf58476d1ce4e5b9;
constexpr std::uint64_t kPerRepetition = 0x94d049bb133111eb;
constexpr std::uint64_t kPerAttribute = 0xd6e8feb86659fd93;

}  // namespace

Seeds::Seeds() {
  std::random_device entropy;
  first_[0] = std::uniform_int_distribution<std::uint64_t>()(entropy);
}

Seeds::Seeds(const NDArrayOrScalar& seed)
    : source_(detail::is_compiling() ? Source::CompiledFunction : Source::Caller) {
  const frontend::DefaultDevice host(Device::reference());
  const NDArray given = seed.is_scalar() ? full({}, seed) : seed.array();
  if (!is_integer(given.dtype()) || given.ndim() > 0) {
    fail("the seed must be an integer or a 0-d array of one, not ", given.dtype(), " of shape ",
         given.shape());
  }
  if (detail::is_symbolic(given)) {
    traced_ = given;
  } else {
    first_.fill(given.item<std::uint64_t>());
  }
}

bool Seeds::may_record(const Arrays& inputs) const {
  if (traced_.is_valid()) return true;
  if (detail::is_compiling()) return source_ == Source::CompiledFunction;
  // A transform such as `grad` traces its function again for each call.
  return detail::is_tracing() || source_ != Source::Entropy ||
         std::ranges::none_of(inputs, detail::is_symbolic);
}

NDArray Seeds::keys(std::uint64_t call, Device device) const {
  const std::uint64_t offset = call * kPerCall;
  if (traced_.is_valid()) return (keys_of(traced_) + offset).to(device);
  const frontend::DefaultDevice place(device);
  return array({first_[0] + offset, first_[1] + offset});
}

NDArray keys_of(const NDArray& seed) { return broadcast_to(seed.astype(DType::UInt64), {2}); }

NDArray seed_placeholder(const std::vector<TensorInfo>& inputs) {
  std::string name = "seed";
  while (std::ranges::count(inputs, name, &TensorInfo::name) > 0) name += '_';
  const frontend::DefaultDevice host(Device::reference());
  return placeholder(name, {}, DType::Int64, SourceLocation::unknown());
}

// As in ONNX Runtime, two nodes with the same `seed` draw the same numbers.
NDArray key_for(const Node& node, const NDArray& keys, std::uint64_t repetition) {
  const std::uint64_t offset = repetition * kPerRepetition;
  const auto attribute = node.attributes.find("seed");
  if (attribute == node.attributes.end()) return keys(0) + (offset + node.where.line() * kPerNode);
  // Dropout's is an integer, and the others' a float.
  const auto* integer = std::get_if<Shape>(&attribute->second);
  const std::uint64_t seed =
      integer != nullptr
          ? (*integer)[0]
          : std::bit_cast<std::uint32_t>(static_cast<float>(std::get<Reals>(attribute->second)[0]));
  return keys(1) + (offset + seed * kPerAttribute);
}

}  // namespace lazuli::onnx
