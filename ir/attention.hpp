// Products whose results pass through a loop over rows, and on into more products. Attention has
// this form, and so has its gradient:
//
//                sources                 scores                  sinks
//   forward      s = q @ k^T             p = softmax(s)          p @ v
//   backward     s, and dp = do @ v^T    p, and ds from p, dp    p^T @ do, ds @ k, ds^T @ q
//
// A backend takes a few queries at a time through all three parts, and so never holds all scores.
#pragma once

#include <optional>
#include <vector>

#include "ir/fused_product.hpp"

namespace lazuli::ir {

// For each query, the range of keys outside which masks make all of its weights zero.
struct KeyBounds {
  // It stores two int32 to tile 0 for each distinct row of the masks: the first key that is seen,
  // and the one after the last. If none is seen, the first is the larger.
  LoopProgram program;
  Layout rows;  // Where each query's pair lies. The queries of all matrices are counted in order.
};

struct Attention {
  // All see the scores as matrices with `keys` columns. Where heads share their keys, some may
  // stack several matrices of `queries` rows into one. The sums over queries all stack equally
  // many.
  struct Source {
    Sizes shape;
    Factor a;
    Factor b;
  };
  // A tile of weights, or its transpose, times `b`.
  struct Sink {
    Sizes shape;
    int weights = 0;
    bool sums_over_queries = false;
    Factor b;
    LoopProgram epilogue;  // As in a FusedProduct.
  };

  DType dtype = DType::Unknown;
  Size matrices = 0;
  Size queries = 0;
  Size keys = 0;
  std::vector<Source> sources = {};
  // It loads the sources as tiles, and stores the weights as tiles. It may also store a value for
  // each row to a buffer. Its axes refine the first source's shape, and the last runs over the
  // keys.
  LoopProgram scores = {};
  std::vector<Sink> sinks = {};
  std::optional<KeyBounds> bounds = std::nullopt;

  void for_each_part(auto on_factor, auto on_program) const {
    for (const Source& source : sources) {
      on_factor(source.a);
      on_factor(source.b);
    }
    on_program(scores);
    for (const Sink& sink : sinks) {
      on_factor(sink.b);
      on_program(sink.epilogue);
    }
    if (bounds) on_program(bounds->program);
  }
};

}  // namespace lazuli::ir
