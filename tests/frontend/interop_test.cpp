// Borrowed memory and DLPack.
#include <dlpack/dlpack.h>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

// A float32 tensor of another library, which counts the calls of its deleter.
struct Foreign {
  Foreign(Floats& values, Longs sizes, Longs steps, std::size_t first = 0)
      : shape(std::move(sizes)), strides(std::move(steps)) {
    managed.version = {DLPACK_MAJOR_VERSION, 0};
    managed.flags = 0;
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensorVersioned* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deletions;
    };
    managed.dl_tensor = {values.data(),        {kDLCPU, 0},  static_cast<int>(shape.size()),
                         {kDLFloat, 32, 1},    shape.data(), strides.data(),
                         first * sizeof(float)};
  }

  Longs shape;
  Longs strides;
  DLManagedTensorVersioned managed;
  int deletions = 0;
};

TEST(Interop, BorrowedMemoryIsReadInPlaceAndNeverWritten) {
  Floats values(4096, 1);
  const auto before = stats().live_bytes;
  NDArray x = borrow(values.data(), {64, 64});
  EXPECT_EQ(stats().live_bytes, before);
  values[0] = 5;
  EXPECT_TRUE(holds(x(0, 0), {5}));
  x = compile([](const NDArray& y) { return y + 1; })(std::move(x));
  EXPECT_TRUE(holds(x(0, 0), {6}));
  EXPECT_EQ(values[0], 5);
}

TEST(Interop, NoResultAliasesBorrowedMemory) {
  const std::vector<std::function<NDArray(const NDArray&)>> idle{
      [](const NDArray& x) { return stack({x}); },
      [](const NDArray& x) { return concatenate({x}); },
      [](const NDArray& x) { return reshape(x, {4}); },
      [](const NDArray& x) { return reshape(x, {2, 2}); },
      [](const NDArray& x) { return x(Slice{}); },
      [](const NDArray& x) { return flip(flip(x)); },
      [](const NDArray& x) { return x.astype(DType::Float32); },
      [](const NDArray& x) { return x.to(x.device()); },
      [](const NDArray& x) { return x.to(Device::reference()); },
      [](const NDArray& x) { return sum(reshape(x, {1, 4}), 0); },
      [](const NDArray& x) { return stop_gradient(x); },
      [](const NDArray& x) { return x * 1; },
      [](const NDArray& x) { return vmap([](const NDArray& y) { return y; })(x); },
      [](const NDArray& x) { return compile([](const NDArray& y) { return y; })(x); },
      [](const NDArray& x) { return Graph::of({x})({})[0]; },
      [](const NDArray& x) { return copy(x); }};
  for (std::size_t i = 0; i < idle.size(); ++i) {
    Floats values{1, 2, 3, 4};
    const NDArray result = evaluated(idle[i](borrow(values.data(), {4})));
    values.assign(4, 99);
    EXPECT_TRUE(holds(result, {1, 2, 3, 4})) << i;
  }
}

TEST(Interop, ACopyIsTakenAtOnce) {
  Floats values{1, 2};
  const NDArray x = borrow(values.data(), {2}), kept = copy(x), doubled = copy(x * 2);
  values[0] = 9;
  EXPECT_TRUE(holds(kept, {1, 2}));
  EXPECT_TRUE(holds(doubled, {2, 4}));
  EXPECT_TRUE(holds(x, {9, 2}));
}

TEST(Interop, BorrowedIndicesAreCheckedEachTime) {
  std::vector<std::int32_t> labels{0, 1};
  const NDArray indices = borrow(labels.data(), {2}), table = array({5, 6});
  EXPECT_TRUE(holds(take(table, indices), {5, 6}));
  labels[1] = 2;
  EXPECT_TRUE(fails_with([&] { std::ignore = take(table, indices); }, {"index 2"}));
}

TEST(Interop, AWriteThroughDlpackLeavesNoStalePack) {
  const NDArray w = evaluated(ones({512, 512})), x = evaluated(ones({64, 512}));
  const auto expect_products = [&](double value) {
    for (int i = 0; i < 3; ++i) {
      EXPECT_TRUE(holds(max(matmul(x, transpose(w))), {512 * value}));
      EXPECT_TRUE(
          holds(max(conv(ones({1, 64, 8, 8}), reshape(w, {64, 64, 8, 8}))), {4096 * value}));
    }
  };
  expect_products(1);
  DLManagedTensorVersioned* tensor = to_dlpack(w);
  for (const float value : {2.0F, 3.0F}) {
    std::fill_n(static_cast<float*>(tensor->dl_tensor.data), w.size(), value);
    expect_products(value);
  }
  tensor->deleter(tensor);
  expect_products(3);
}

TEST(Interop, BorrowedWeightsAreNeverPackedForGood) {
  Floats weights(512 * 512);
  const NDArray w = borrow(weights.data(), {512, 512});
  const NDArray x = evaluated(ones({64, 512}));
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    std::ranges::fill(weights, value);
    EXPECT_TRUE(holds(min(matmul(x, transpose(w))), {512.0 * value}));
    const NDArray filters = reshape(w, {64, 64, 8, 8});
    EXPECT_TRUE(holds(min(conv(ones({1, 64, 8, 8}), filters)), {4096.0 * value}));
  }
}

TEST(Interop, AnOwnerLastsAsLongAsWhatNeedsIt) {
  auto owner = std::make_shared<Floats>(3, 2);
  const std::weak_ptr<Floats> watch = owner;
  const NDArray doubled = borrow(owner->data(), {3}, owner) * 2;
  owner.reset();
  EXPECT_FALSE(watch.expired());
  EXPECT_TRUE(holds(doubled, {4, 4, 4}));
  EXPECT_TRUE(watch.expired());
}

TEST(Interop, DlpackTakesAnyStrides) {
  Floats values{0, 1, 2, 3, 4, 5};
  const auto read = [&](Foreign tensor) {
    tensor.managed.manager_ctx = &tensor;
    Floats found = from_dlpack(&tensor.managed).to_vector<float>();
    EXPECT_EQ(tensor.deletions, 1);
    return found;
  };
  EXPECT_EQ(read({values, {2, 3}, {3, 1}}), values);
  EXPECT_EQ(read({values, {3, 2}, {1, 3}}), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(read({values, {2, 2}, {0, -2}, 5}), (Floats{5, 3, 5, 3}));
  EXPECT_EQ(read({values, {}, {}, 4}), Floats{4});
  EXPECT_EQ(read({values, {0, 2}, {7, 7}}), Floats{});
}

TEST(Interop, ARefusedTensorStaysTheCallers) {
  Floats values(4);
  Foreign tensor(values, {2}, {1});
  const auto adopt = [&] { from_dlpack(&tensor.managed); };
  tensor.managed.dl_tensor.byte_offset = 1;
  EXPECT_TRUE(fails_with(adopt, {"from_dlpack", "aligned"}));
  tensor.managed.dl_tensor.dtype = {kDLComplex, 32, 1};
  EXPECT_TRUE(fails_with(adopt, {"from_dlpack", "type"}));
  tensor.managed.dl_tensor.device = {kDLCUDA, 0};
  EXPECT_TRUE(fails_with(adopt, {"from_dlpack", "CPU"}));
  tensor.managed.version.major = 2;
  EXPECT_TRUE(fails_with(adopt, {"DLPack 2"}));
  EXPECT_EQ(tensor.deletions, 0);
}

TEST(Interop, AnExportOutlivesItsScopeAndIsNeverOverwritten) {
  DLManagedTensorVersioned* lent = nullptr;
  {
    const ResourceScope scope;
    NDArray x = reshape(arange(6.0), {2, 3}) * 2;
    lent = to_dlpack(x);
    x = x + 1;
    eval(x);
  }
  const DLTensor& tensor = lent->dl_tensor;
  const auto* data = static_cast<const float*>(tensor.data);
  EXPECT_EQ(Floats(data, data + 6), (Floats{0, 2, 4, 6, 8, 10}));
  EXPECT_EQ(Longs(tensor.strides, tensor.strides + tensor.ndim), (Longs{3, 1}));
  EXPECT_NE(lent->flags & DLPACK_FLAG_BITMASK_READ_ONLY, 0U);
  DLManagedTensorVersioned* again = to_dlpack(from_dlpack(lent));
  EXPECT_EQ(again->dl_tensor.data, data);
  again->deleter(again);
}

TEST(Interop, EveryTypeSurvivesDlpack) {
  for (const DType dtype : all_dtypes()) {
    const NDArray x = of(dtype, {0, 1});
    DLManagedTensorVersioned* lent = to_dlpack(x);
    DLManagedTensor old{lent->dl_tensor, nullptr, nullptr};
    EXPECT_TRUE(matches(from_dlpack(&old), x)) << dtype;
    lent->deleter(lent);
  }
}

}  // namespace
}  // namespace lazuli::testing
