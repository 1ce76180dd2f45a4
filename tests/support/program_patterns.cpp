#include "tests/support/program_patterns.hpp"

#include <cmath>
#include <numbers>

#include "frontend/api/bridge.hpp"

namespace lazuli::testing {

void PatternBuilder::pattern(Id x) {
  switch (between(0, 17)) {
    case 17: return quantized_product();
    case 16: return special_convolution();
    case 15: return decoder_step();
    case 11:
    case 12: return stages();
    case 13: return nested_reductions();
    case 14: return interleaved();
    case 8: return masked_attention();
    case 9: return fused_products();
    case 10: return special_convolution();
    case 0:
    case 1: return two_products();
    case 2:
    case 3: return activated_product();
    case 4: return variance();
    case 5: return stencil(x);
    case 6: return sums_over_ranks(x);
    default: return update_chain(x);
  }
}

ProgramBuilder::Id PatternBuilder::finite_input(const Shape& shape, DType dtype) {
  return add_input(shape, dtype, Specials::None);
}

// Attention, and exact programs of its form: for bands.
void PatternBuilder::two_products() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float32, DType::Float64, DType::Int32});
  const std::int64_t batch = between(1, 2), heads = between(1, 4), depth = between(2, 9);
  const std::int64_t queries = any_of<int>({4, 6, 7, 12, 18}), keys = between(4, 20);
  const std::int64_t key_heads = chance(0.3) ? 1 : heads;
  const Id q = finite_input({batch, heads, queries, depth}, dtype);
  const Id k = finite_input({batch, key_heads, keys, depth}, dtype);
  const Id w = finite_input({batch, key_heads, keys, between(2, 9)}, dtype);
  if (is_floating(dtype) && chance(0.25)) {
    add_inexact([=](const Values& v) { return attention(v[q], v[k], v[w]); }, {q, k, w});
    return;
  }
  const Id scores =
      add([=](const Values& v) { return matmul(v[q], swapaxes(v[k], -1, -2)); }, {q, k}, true);
  const Id mask = finite_input(broadcastable_to(arrays_[scores].shape()), dtype);
  const int choice = between(0, 5);
  const Id weights = add(
      [=](const Values& v) {
        const NDArray& s = v[scores];
        switch (choice) {
          case 0: return s - max(s, -1, keepdims);
          case 1: return tril(s);
          case 2: return where(v[mask] > 0, s, -1);
          case 3: return s - min(s, -2, keepdims);  // This and the next cross the tiles.
          case 4: return s + flip(s, -2);
          default: return relu(s + v[mask]);
        }
      },
      {scores, mask}, true);
  add([=](const Values& v) { return matmul(clip(v[weights], -8, 8), v[w]); }, {weights, w}, true);
}

// For `caches` and `heads`: keys that grow, and are repeated for each head of their group.
void PatternBuilder::decoder_step() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float64});
  const std::int64_t shared = between(2, 3), group = between(1, 3), more = between(1, 2);
  const Id past = finite_input({shared, between(5, 15), 16}, dtype);
  const Id key = finite_input({shared, more, 16}, dtype);
  const Id query = finite_input({arrays_[past].shape(0) * group, more, 16}, dtype);
  const Id cache =
      add([=](const Values& v) { return concatenate({v[past], v[key]}, 1); }, {past, key});
  // With the repeats first, the heads of a group are not neighbours.
  const int axis = chance(0.8) ? 1 : 0;
  const bool scales = chance(0.5);
  add(
      [=](const Values& v) {
        Shape shape = v[cache].shape();
        shape.insert(shape.begin() + axis, group);
        const NDArray repeated = broadcast_to(expand_dims(v[cache], axis), shape);
        const NDArray keys = swapaxes(reshape(repeated, {-1, shape[2], shape[3]}), 1, 2);
        return matmul(v[query], scales ? keys * 2 : keys);
      },
      {query}, true);
}

// For `activations`, post-ops and generated epilogues.
void PatternBuilder::activated_product() {
  const std::int64_t rows = between(2, 40), depth = between(2, 9), columns = between(2, 40);
  const Id a = finite_input({rows, depth}, DType::Float32);
  const Id b = finite_input({depth, columns}, DType::Float32);
  const Id bias = finite_input({columns}, DType::Float32);
  const Id gate = finite_input(chance(0.5) ? Shape{rows, columns} : Shape{columns}, DType::Float32);
  const int choice = between(0, 5);
  const bool is_gated = chance(0.5);
  add_inexact(
      [=](const Values& v) {
        const NDArray y = matmul(v[a], v[b]) + v[bias];
        const NDArray z = [&] {
          switch (choice) {
            case 0: return y * sigmoid(y);
            case 1: return y * 0.5 * (1 + erf(y / std::numbers::sqrt2));
            case 2: return (erf(y * (std::numbers::sqrt2 / 2)) + 1) * y * 0.5;
            case 3: return y * 0.5 * (1 + erf(y / 1.5));  // This and the next only look like one.
            case 4: return y * sigmoid(y + 1);
            default: return gelu(y);
          }
        }();
        return is_gated ? z * v[gate] - v[bias] : z;
      },
      {a, b, bias, gate});
}

// Forwards, or the gradient by one of its operands.
void PatternBuilder::masked_attention() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float64});
  const std::int64_t shared = between(1, 2), heads = shared * between(1, 2), depth = between(1, 6);
  const std::int64_t queries = any_of<int>({1, 3, 7, 55}), keys = any_of<int>({5, 18, 70});
  const Id q = finite_input({heads, queries, depth}, dtype);
  const Id k = finite_input({shared, keys, depth}, dtype);
  const Id w = finite_input({shared, keys, between(1, 9)}, dtype);
  const Id mask = finite_input(broadcastable_to({heads, queries, keys}), dtype);
  const int masking = between(0, 3), wanted = between(0, 5);
  const bool is_causal = chance(0.5), has_keys_first = heads == shared && chance(0.4);
  add_inexact(
      [=](const Values& v) {
        AttentionOptions options{.is_causal = is_causal, .scale = 0.125};
        if (masking == 0) options.mask = v[mask] > 0;
        if (masking == 1) options.mask = where(v[mask] > 0, v[mask], -HUGE_VAL);
        const auto layer = [&](const Values& x) {
          if (!has_keys_first) return attention(x[0], x[1], x[2], options);
          const NDArray bias = swapaxes(broadcast_to(v[mask], {heads, queries, keys}), 1, 2);
          return matmul(swapaxes(x[2], 1, 2),
                        softmax((matmul(x[1], swapaxes(x[0], 1, 2)) + bias) / 8, 1));
        };
        const Values operands{v[q], v[k], v[w]};
        if (wanted > 2) return layer(operands);
        return grad([&](const Values& x) { return mean(square(layer(x))); })(operands)[wanted];
      },
      {q, k, w, mask});
}

// Exact work on both sides of products that share an operand.
void PatternBuilder::fused_products() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float64, DType::Int32});
  const std::int64_t rows = between(1, 20), depth = between(1, 24), columns = between(1, 20) * 4;
  const Id a = finite_input({between(1, 3), rows, depth}, dtype);
  const Id b = finite_input({depth, columns}, chance(0.5) ? dtype : DType::Int8);
  const Id c = finite_input({columns, depth}, dtype);
  const Id x = chance(0.5) ? a : add([=](const Values& v) { return abs(v[a]) - 1; }, {a});
  const Id y = add([=](const Values& v) { return matmul(v[x], v[b]); }, {x, b}, true);
  const int choice = between(0, 3);
  add(
      [=](const Values& v) {
        switch (choice) {
          case 0: return clip(v[y], -2, 6) * matmul(v[x], transpose(v[c]));
          case 1: return where(v[y] > 0, v[y], -v[y] * 2) + matmul(v[x], transpose(v[c]) * 2);
          case 2: return swapaxes(reshape(v[y], {-1, rows, 2, columns / 2}), 1, 2) + 1;
          default:
            return matmul(transpose(v[b]).astype(dtype) + v[c],
                          transpose(transpose(v[b]).astype(dtype) + v[c]));
        }
      },
      {x, y, b, c}, true);
}

// Every part is a value of its own, so that later steps may read it too.
void PatternBuilder::quantized_product() {
  const int form = between(0, 2), group = any_of<int>({4, 8, 16}), groups = between(1, 3);
  const bool is_real = form == 2 || chance(0.6);
  const auto dequantized = [&](const Shape& shape, const Shape& parameters) {
    const auto dtype = any_of<DType>({DType::Int8, DType::UInt8});
    const auto some = [&] {
      return chance(0.4) ? Shape() : chance(0.9) ? parameters : broadcastable_to(parameters);
    };
    const Id bytes = finite_input(shape, dtype), zero = finite_input(some(), dtype);
    const Id scale = finite_input(some(), chance(0.8) ? DType::Float32 : DType::Float16);
    Id x = add([=](const Values& v) { return v[bytes].astype(DType::Int32); }, {bytes});
    if (chance(0.5)) x = add([=](const Values& v) { return v[x] - v[zero]; }, {x, zero});
    if (!is_real) return x;
    const Id power =
        add([=](const Values& v) { return where(v[scale] > 0, 2, full_like(v[scale], -0.5)); },
            {scale});
    return add([=](const Values& v) { return v[x].astype(DType::Float32) * v[power]; }, {x, power});
  };
  const std::int64_t rows = between(1, 14), columns = any_of<int>({1, 5, 16, 17, 70});
  if (form == 0) {
    const std::int64_t channels = between(2, 6), window = between(1, 3);
    const Id x = dequantized({1, channels, between(3, 5), rows + 2}, {});
    const Id w = dequantized({columns, channels, window, window}, {columns, 1, 1, 1});
    const ConvOptions options{.stride = {between(1, 2)}, .padding = {between(0, 1)}};
    add([=](const Values& v) { return conv(v[x], v[w], options); }, {x, w}, true);
    return;
  }
  const Id x = is_real && chance(0.3) ? finite_input({rows, groups, group}, DType::Float32)
                                      : dequantized({rows, groups, group}, {rows, groups, 1});
  const Id halves = finite_input({columns, groups, group / 2}, DType::UInt8);
  const Id w = form == 1 ? dequantized({columns, groups, group}, {columns, groups, 1})
                         : add(
                               [=](const Values& v) {
                                 return dequantize({v[halves], ones({columns, groups, 1})});
                               },
                               {halves});
  add(
      [=](const Values& v) {
        return matmul(reshape(v[x], {v[x].shape(0), -1}),
                      transpose(reshape(v[w], {v[w].shape(0), -1})));
      },
      {x, w}, true);
}

// For the grouped kernel, and for Winograd's.
void PatternBuilder::special_convolution() {
  const bool is_grouped = chance(0.5);
  const std::int64_t channels = is_grouped ? between(2, 20) : between(16, 18);
  const std::int64_t window = is_grouped ? between(1, 4) : 3, step = is_grouped ? between(1, 2) : 1;
  const std::int64_t in_group = is_grouped && chance(0.3) ? between(2, 3) : 1;
  const Id x =
      finite_input({1, channels * in_group, between(11, 12), between(11, 16)}, DType::Float32);
  const Id w = finite_input(
      {is_grouped ? channels * in_group : 16, is_grouped ? in_group : channels, window, window},
      DType::Float32);
  const ConvOptions options{
      .stride = {step}, .padding = {between(1, 2)}, .groups = is_grouped ? channels : 1};
  if (chance(0.5)) {
    add_inexact([=](const Values& v) { return conv(v[x], v[w] / 64, options); }, {x, w});
    return;
  }
  const Id mix = finite_input({channels * in_group, channels * in_group, 1, 1}, DType::Float32);
  const bool has_work_before = chance(0.3);
  const Id fed = add(
      [=](const Values& v) { return minimum(conv(has_work_before ? abs(v[x]) : v[x], v[mix]), 6); },
      {x, mix}, true);
  add_inexact([=](const Values& v) { return conv(v[fed], v[w] / 64, options); }, {fed, w});
}

void PatternBuilder::variance() {
  const Id x = summable(add_input({any_of<int>({1, 2, 5, 32, 37}), between(2, 9), between(2, 40)},
                                  any_of<DType>({DType::Float32, DType::Float64})));
  const std::vector<int> axes = random_axes(x);
  const KeepDims keep = chance(0.5) ? keepdims : KeepDims::No;
  const bool is_of_view = chance(0.3);
  add_inexact([=](const Values& v) { return var(is_of_view ? flip(v[x]) : v[x], axes, keep); },
              {x});
}

// Elementwise work on concatenations, along one axis or two.
void PatternBuilder::stencil(Id x) {
  if (arrays_[x].ndim() == 0) return;
  const int first = between(0, arrays_[x].ndim() - 1), second = between(0, arrays_[x].ndim() - 1);
  const int shift = between(1, 3);
  const Id y = partner(x);
  add(
      [=](const Values& v) {
        return (roll(v[x], shift, first) + roll(v[x], -1, first)) * v[y] - roll(v[x], 1, second);
      },
      {x, y});
}

// Steps that each read windows of the one before, with enough work to be stored: for bands.
void PatternBuilder::stages() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float64, DType::Int64});
  Shape shape{between(9, 30), between(9, 40)};
  if (chance(0.3)) shape.insert(shape.begin() + between(0, 2), between(1, 9));
  Id x = finite_input(shape, dtype);
  for (int count = between(2, 4); count > 0; --count) {
    const int axis = between(0, arrays_[x].ndim() - 1), kind = between(0, 8);
    const std::int64_t length = arrays_[x].shape(axis);
    const std::int64_t reach = std::min<std::int64_t>(between(1, 2), (length - 1) / 2);
    const std::int64_t step = chance(0.2) ? 2 : 1;
    x = add(
        [=](const Values& v) {
          const NDArray y = clip(abs(v[x] * 3 - 1) - v[x] * floor(v[x]), -9, 9);  // Exact.
          const auto window = [&](std::int64_t i) {
            std::vector<Index> index(axis, Slice{});
            index.emplace_back(Slice{i * reach, length - (2 - i) * reach, step});
            return y(index);
          };
          switch (kind) {
            case 0: return cumsum(y, axis);
            case 1: return sort(y, axis) + arange(y.shape(-1));
            case 2: return y - max(y, axis, keepdims);
            case 3: return swapaxes(window(0) - window(2), 0, axis);
            case 4: {
              const NDArray places = reshape(y, {-1}).astype(DType::Int64);
              return scatter_add(zeros({9}, dtype), clip(places, -9, 8), reshape(v[x], {-1}) * 2);
            }
            default: return window(0) + window(1) * 2 - window(2);
          }
        },
        {x}, true);
  }
}

// For folds.
void PatternBuilder::nested_reductions() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float32, DType::Float64, DType::Int64});
  const std::int64_t depth = any_of<int>({5, 7, 16, 17, 35});
  const Id a = finite_input({between(2, 70), 1, depth}, dtype);
  const Id b = finite_input({between(5, 40), depth}, dtype);
  const int inner = between(0, 2), outer = between(0, 3), axis = between(0, 1);
  add(
      [=](const Values& v) {
        const NDArray d = abs(v[a] - v[b]);
        const NDArray middle = inner == 0 ? sum(d, 2) : inner == 1 ? max(d, 2) : argmax(d, 2);
        return outer == 0   ? argmin(middle, axis)
               : outer == 1 ? sum(middle, axis)
               : outer == 2 ? middle - min(middle, axis, keepdims)
                            : max(middle);
      },
      {a, b}, true);
}

// The colours of pixels, split and joined again.
void PatternBuilder::interleaved() {
  const auto dtype = any_of<DType>({DType::Float32, DType::Float64, DType::UInt8, DType::Int16});
  const int colours = between(2, 4), first = between(0, colours - 1), count = between(2, 4);
  const Id x = add_input({between(1, 3), between(2, 90), colours}, dtype);
  add(
      [=](const Values& v) {
        std::vector<NDArray> planes;
        for (int i = 0; i < count; ++i)
          planes.push_back(v[x](ellipsis, first) - v[x](ellipsis, i % colours) * i);
        return stack(planes, -1);
      },
      {x});
}

// Several that can share a message.
void PatternBuilder::sums_over_ranks(Id x) {
  const Id y = pick(), z = add_input(random_shape(), arrays_[x].dtype());
  const int wanted = between(0, 2);
  add([=](const Values& v) { return detail::sum_over_ranks(Values{v[x], v[y], v[z]})[wanted]; },
      {x, y, z}, true);
}

// Each version of the array is read, and then overwritten in part.
void PatternBuilder::update_chain(Id x) {
  if (arrays_[x].ndim() == 0 || arrays_[x].shape(0) < 4 || arrays_[x].dtype() == DType::Bool)
    x = add_input({between(4, 9), between(1, 20)}, DType::Float32);
  const std::int64_t last = arrays_[x].shape(0) - 1;
  std::vector<Id> reads;
  for (int links = between(2, 5); links > 0; --links) {
    const int from = between(0, last), to = between(0, last);
    const Id read = add([=](const Values& v) { return v[x](from); }, {x});
    x = add([=](const Values& v) { return v[x].at(to).set(v[read] + 1); }, {x, read});
    reads.push_back(read);
  }
  const Id early = any_of(reads);
  add([=](const Values& v) { return v[x] - v[early]; }, {x, early});
}

}  // namespace lazuli::testing
