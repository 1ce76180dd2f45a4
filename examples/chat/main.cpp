// Continues a conversation. talk.py downloads the model, and turns text into tokens and back.
//
// Each line of input has the tokens to read next. The answer is a line for each token that follows,
// as soon as it is known, and then "end" with the tokens a second of the reading and of the
// writing. To a line that starts with "score", it is how surprising the second half of its tokens
// is, as the logarithm of the perplexity.
#include <chrono>
#include <iostream>
#include <iterator>
#include <sstream>

#include "model.hpp"

namespace lz = lazuli;

namespace {

using Clock = std::chrono::steady_clock;
using Tokens = std::vector<std::int64_t>;

struct Sampling {
  std::int64_t end_token = 0;
  std::int64_t most_tokens = 0;
  double temperature = 0;
  std::int64_t seed = 0;
};

// The largest of the logits plus Gumbel noise is a sample of their softmax.
std::int64_t sample(const lz::NDArray& logits, Sampling& sampling) {
  if (sampling.temperature == 0) return lz::argmax(logits).item<std::int64_t>();
  const lz::NDArray noise = -lz::log(lz::random::exponential(sampling.seed++, logits.shape()));
  return lz::argmax(logits + sampling.temperature * noise).item<std::int64_t>();
}

double per_second(std::int64_t tokens, Clock::time_point start) {
  return static_cast<double>(tokens) / std::chrono::duration<double>(Clock::now() - start).count();
}

double surprise(chat::Model model, const Tokens& tokens) {
  const std::int64_t count = (std::ssize(tokens) - 1) / 2;
  const lz::NDArray logits = model.read(std::span(tokens).first(tokens.size() - 1), count);
  const lz::NDArray next = lz::array(std::span(tokens).last(count), {count, 1});
  return -lz::mean(lz::take_along_axis(lz::log_softmax(logits), next, 1)).item<double>();
}

void converse(const chat::Model& fresh, Sampling sampling) {
  chat::Model model = fresh;
  Tokens unread;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    if (std::string word; line.starts_with("score") && words >> word) {
      const Tokens tokens(std::istream_iterator<std::int64_t>(words), {});
      if (tokens.size() < 3) throw lz::Error("a score needs at least three tokens");
      std::cout << surprise(fresh, tokens) << '\n' << std::flush;
      continue;
    }
    unread.insert(unread.end(), std::istream_iterator<std::int64_t>(words), {});
    Clock::time_point start = Clock::now();
    std::int64_t token = sample(model.read(unread), sampling), written = 0;
    const double reading = per_second(std::ssize(unread), start);

    for (start = Clock::now(); token != sampling.end_token;
         token = sample(model.read({&token, 1}), sampling)) {
      std::cout << token << '\n' << std::flush;
      if (written + 1 == sampling.most_tokens) break;
      ++written;
    }
    std::cout << "end " << reading << ' ' << per_second(written, start) << '\n' << std::flush;
    // The next line starts by ending this turn, also if it was cut short.
    unread = token == sampling.end_token ? Tokens() : Tokens{token};
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 10) {
    std::cerr
        << "usage: chat MODEL.safetensors HEAD_WIDTH ROPE_THETA EPSILON BITS END_TOKEN MOST_TOKENS "
           "TEMPERATURE SEED\n";
    return 2;
  }
  try {
    const chat::Config config{std::stoll(argv[2]), std::stod(argv[3]), std::stod(argv[4]),
                              std::stoi(argv[5])};
    const chat::Model model(lz::load_safetensors(argv[1]), config);
    lz::eval(chat::Model(model).read(Tokens{0}));  // The first call packs the weights.
    converse(model,
             {std::stoll(argv[6]), std::stoll(argv[7]), std::stod(argv[8]), std::stoll(argv[9])});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
