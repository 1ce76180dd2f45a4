// A small transformer that several threads call at once. peers/serving.py has the same for PyTorch.
#include <thread>

#include "workloads.hpp"

namespace workloads {
namespace {

namespace lz = lazuli;
using lz::NDArray;
using Weights = std::map<std::string, NDArray>;

constexpr int kClients = 8;

NDArray encode(const Weights& w, NDArray x) {
  const auto linear = [&](const NDArray& h, int number) {
    const std::string name = std::to_string(number);
    return lz::matmul(h, lz::transpose(w.at("w" + name))) + w.at("b" + name);
  };
  for (int first = 0; w.contains("w" + std::to_string(first)); first += 4) {
    const NDArray all = lz::reshape(linear(lz::layer_norm(x), first), {x.shape(0), 3, -1, 64});
    const NDArray heads = lz::transpose(all, {1, 2, 0, 3});
    const NDArray mixed = lz::attention(heads(0), heads(1), heads(2));
    x += linear(lz::reshape(lz::swapaxes(mixed, 0, 1), x.shape()), first + 1);
    x += linear(lz::gelu(linear(lz::layer_norm(x), first + 2)), first + 3);
  }
  return lz::mean(x, 0);
}

}  // namespace

double serve(const std::filesystem::path& folder) {
  const Weights w = lz::load_npz(folder / "server.npz");
  const auto model = lz::compile([&](const NDArray& x) { return encode(w, x); });
  const auto lengths = w.at("lengths").to_vector<std::int64_t>();
  Arrays results(lengths.size());
  std::vector<double> times(lengths.size());
  model(w.at("x"));

  const auto client = [&](std::size_t first) {
    for (std::size_t i = first; i < lengths.size(); i += kClients) {
      const Clock::time_point start = Clock::now();
      results[i] = model(w.at("x")(lz::Slice{0, lengths[i]}));
      times[i] = microseconds_since(start);
    }
  };
  const Clock::time_point start = Clock::now();
  {
    std::vector<std::jthread> threads(kClients);
    for (std::size_t i = 0; i < kClients; ++i) threads[i] = std::jthread(client, i);
  }
  const double microseconds = microseconds_since(start);
  lz::save_npy(folder / "output_0.npy", lz::stack(results));
  lz::save_npy(folder / "times.npy", lz::array(times));
  return microseconds;
}

}  // namespace workloads
