// Users' own kernels, beside lazuli's.
#include <lazuli/opencl.hpp>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using opencl::Buffer;
using opencl::CommandQueue;
using opencl::Event;
using opencl::Kernel;

constexpr const char* kSource = R"(
kernel void scale(global const float* from, global float* to, float factor) {
  to[get_global_id(0)] = from[get_global_id(0)] * factor;
}
kernel void count(global float* x, int times) {
  volatile float total = 0;
  for (int i = 0; i < times; ++i) total += 1;
  x[get_global_id(0)] = total;
}
kernel void reverse(global float* x, local float* copy) {
  copy[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] = copy[get_local_size(0) - 1 - get_local_id(0)];
})";
constexpr int kLong = 1 << 23;  // Far longer than the host needs to issue more commands.

class OpenClQueue : public ::testing::Test {
 protected:
  Floats contents(const Buffer<float>& buffer, const std::vector<Event>& after = {}) {
    const auto host = std::make_shared<Floats>(buffer.size());
    queue.enqueue_read_buffer(buffer, host, after).wait();
    return *host;
  }
  Event count_slowly(CommandQueue& on, const Buffer<float>& buffer) {
    Kernel count(device, kSource, "count");
    count.set_args(buffer, kLong);
    return on.enqueue_nd_range_kernel(count, {buffer.size()});
  }

  const Device device = test_device("opencl");
  const SettingsGuard settings{device};
  CommandQueue queue{device};
};

TEST_F(OpenClQueue, AKernelReadsAnArrayAndMakesAnotherWithoutCopies) {
  const NDArray x = arange(4.0) + 1;
  const auto from = Buffer<float>::borrow(x);
  EXPECT_EQ(Buffer<float>::borrow(x).handle(), from.handle());
  Buffer<float> to(device, 4);
  Kernel scale(device, kSource, "scale");
  scale.set_args(from, to, 10.0F);
  queue.enqueue_nd_range_kernel(scale, {x.size()});
  const auto* memory = to.handle();
  const NDArray y = std::move(to).to_array({2, 2});
  EXPECT_EQ(Buffer<float>::borrow(y).handle(), memory);
  EXPECT_TRUE(holds(y + 1, {11, 21, 31, 41}));
  EXPECT_TRUE(
      fails_with([&] { queue.enqueue_nd_range_kernel(scale, {4}); }, {"buffer has been closed"}));
}

TEST_F(OpenClQueue, AnArraysBufferCannotBeWritten) {
  const auto borrowed = Buffer<float>::borrow(array(Floats{1}));
  EXPECT_TRUE(
      fails_with([&] { queue.enqueue_write_buffer(borrowed, Floats{2}); }, {"never changes"}));
  EXPECT_TRUE(fails_with([&] { Kernel(device, kSource, "count").set_args(borrowed, 1); },
                         {"argument 0 (float* x)", "const"}));
  NDArray x = array(Floats{1, 2});
  const auto before = Buffer<float>::borrow(x);
  x = x + 1;
  eval(x);
  EXPECT_EQ(contents(before), (Floats{1, 2}));
}

TEST_F(OpenClQueue, EventsOrderTheCommandsOfTwoQueues) {
  CommandQueue other(device);
  const Buffer<float> buffer(device, 2);
  const Event counted = count_slowly(other, buffer);
  EXPECT_EQ(contents(buffer, {counted, Event()}), (Floats{kLong, kLong}));
  EXPECT_TRUE(counted.is_complete());
  EXPECT_GT(counted.seconds(), 0);
}

TEST_F(OpenClQueue, LazulisKernelsWaitForABufferThatIsAdoptedOrReused) {
  Buffer<float> adopted(device, 2);
  count_slowly(queue, adopted);
  EXPECT_TRUE(holds(std::move(adopted).to_array({2}), {kLong, kLong}));

  count_slowly(queue, Buffer<float>(device, 2));
  const NDArray reused = array(Floats{1, 2});
  queue.finish();
  EXPECT_TRUE(holds(reused, {1, 2}));
}

TEST_F(OpenClQueue, ATransferKeepsItsHostMemoryAlive) {
  const Buffer<float> buffer(device, 2);
  count_slowly(queue, buffer);
  auto source = std::make_shared<Floats>(Floats{5, 6});
  const std::weak_ptr<Floats> watched = source;
  queue.enqueue_write_buffer(buffer, std::move(source));
  queue.enqueue_read_buffer(buffer, std::make_shared<Floats>(2));
  EXPECT_EQ(contents(buffer), (Floats{5, 6}));
  EXPECT_TRUE(watched.expired());
}

TEST_F(OpenClQueue, TakesLocalMemoryGroupSizesAndEmptyWork) {
  const Buffer<float> buffer(device, 4);
  Kernel reverse(device, kSource, "reverse");
  reverse.set_args(buffer, opencl::LocalMemory{2 * sizeof(float)});
  queue = CommandQueue::default_queue(device);
  queue.enqueue_write_buffer(buffer, Floats{1, 2, 3, 4});
  queue.enqueue_nd_range_kernel(reverse, opencl::Range{4}.in_groups_of({2}));
  queue.enqueue_nd_range_kernel(reverse, {0});
  EXPECT_EQ(contents(buffer), (Floats{2, 1, 4, 3}));
  EXPECT_EQ(contents(Buffer<float>(device, 0)), Floats());
  queue.close();
  EXPECT_TRUE(holds(array(Floats{7}), {7}));
}

TEST_F(OpenClQueue, AScopeClosesWhatItDoesNotKeep) {
  Buffer<float> assigned(device, 1);
  std::vector<detail::Resource> closed;
  const auto [buffer, event] = ResourceScope::use([&] {
    CommandQueue inner(device);
    const Buffer<float> kept(device, 1);
    assigned = Buffer<float>(device, 2);
    closed = {inner, Buffer<float>(device, 1), Kernel(device, kSource, "scale"),
              inner.enqueue_write_buffer(kept, Floats{1})};
    return std::pair(kept, inner.enqueue_write_buffer(kept, Floats{2}));
  });
  for (const detail::Resource& resource : closed) EXPECT_FALSE(resource.is_valid());
  EXPECT_EQ(contents(buffer, {event}), Floats{2});
  EXPECT_EQ(assigned.size(), 2U);

  ResourceScope scope({.memory_limit = 1000});
  const Buffer<float> kept = scope.keep(Buffer<float>(device, 200));
  const Buffer<float> lost(device, 1);
  EXPECT_THROW(Buffer<float>(device, 200), OutOfMemory);
  scope.close();
  EXPECT_EQ(kept.size(), 200U);
  EXPECT_TRUE(fails_with([&] { (void)lost.size(); }, {"closed", "scope.keep"}));
}

TEST_F(OpenClQueue, AFailedBuildGivesTheLogAndTheSource) {
  EXPECT_TRUE(fails_with([&] { Kernel(device, "\nkernel void f() { nonsense; }", "f"); },
                         {"The log:", "'nonsense'", "2 | kernel void f()"}));
  EXPECT_TRUE(
      fails_with([&] { Kernel(device, kSource, "scael"); }, {"no kernel \"scael\"", "scale"}));
}

TEST_F(OpenClQueue, MistakesAreNamed) {
  Buffer<float> buffer(device, 2);
  Kernel count(device, kSource, "count");
  EXPECT_TRUE(fails_with([&] { queue.enqueue_nd_range_kernel(count, {1}); }, {"set_args"}));
  EXPECT_TRUE(fails_with([&] { count.set_args(buffer); }, {"takes 2 arguments, not 1"}));
  EXPECT_TRUE(fails_with([&] { count.set_args(1L, 1); }, {"argument 0", "a Buffer"}));
  EXPECT_TRUE(
      fails_with([&] { count.set_args(buffer, 1.0); }, {"argument 1 (int times)", "float64"}));
  EXPECT_TRUE(fails_with([&] { count.set_args(buffer, 1.0F); }, {"argument 1", "float32"}));
  EXPECT_TRUE(
      fails_with([&] { count.set_args(buffer, std::array{1, 2}); }, {"argument 1", "8 bytes"}));
  EXPECT_TRUE(
      fails_with([&] { count.set_args(Buffer<int>(device, 2), 1); }, {"argument 0", "int32"}));
  EXPECT_TRUE(fails_with([&] { count.set_args(Buffer<float>(test_device("opencl_gpu"), 1), 1); },
                         {"belongs to"}));
  count.set_args(buffer, 1);
  EXPECT_TRUE(fails_with([&] { queue.enqueue_nd_range_kernel(count, {1, 1, 1, 1}); }, {"1 to 3"}));
  EXPECT_TRUE(
      fails_with([&] { queue.enqueue_write_buffer(buffer, Floats(3)); }, {"12 bytes", "only 8"}));
  EXPECT_TRUE(fails_with([&] { (void)Buffer<float>(buffer).to_array({3}); }, {"3 elements"}));
  EXPECT_TRUE(fails_with([&] { Buffer<int>::borrow(array(Floats{1})); }, {"float32", "int32"}));
  EXPECT_TRUE(fails_with([] { CommandQueue{Device::reference()}; }, {"not an OpenCL device"}));
  EXPECT_TRUE(fails_with([&] { Buffer<double>(device, SIZE_MAX / 2); }, {"2^56"}));
}

}  // namespace
}  // namespace lazuli::testing
