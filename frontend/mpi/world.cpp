// The communicator of an MPI job. Before each exchange the ranks compare what they have come for,
// since MPI would hang or corrupt memory on a mismatch. A rank that ends says so in the same way.
// They also compare how many of their steps have failed: see runtime/attempt.hpp.
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <string>
#include <vector>

#include "frontend/api/bridge.hpp"
#include "ir/hash.hpp"
#include "lazuli/mpi.hpp"
#include "runtime/communicator.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::mpi {
namespace {

constexpr std::size_t kLongestSummary = 256;
constexpr std::string_view kEnded = "the end of its program";

void check(int status, const Site& site) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  site.fail("MPI failed: ", std::string_view(text.data(), length));
}

// Only sums look at the elements. Integers are summed without a sign, so that they wrap.
MPI_Datatype type_of(DType dtype) {
  if (dtype == DType::Float32) return MPI_FLOAT;
  if (dtype == DType::Float64) return MPI_DOUBLE;
  switch (itemsize(dtype)) {
    case 1: return MPI_UINT8_T;
    case 2: return MPI_UINT16_T;
    case 4: return MPI_UINT32_T;
    default: return MPI_UINT64_T;
  }
}

struct Comparison {
  bool is_same = false;     // All ranks have come for the same thing.
  bool is_in_step = false;  // All have had equally many failures, or one has ended.
  std::int64_t most_failures = 0;
  std::int64_t failed_rank = 0;  // One that has had that many.
};

class World final : public runtime::Communicator {
 public:
  World() { detail::use_communicator(*this); }

  int rank() override { return start(), rank_; }
  int size() override { return start(), size_; }

  // In a program that has started MPI itself, a rank joins at its first collective. One that ends
  // before that must still join, so that it can tell the others.
  void join_before_the_end() {
    if (world_ != MPI_COMM_NULL || !holds(MPI_Initialized) || holds(MPI_Finalized)) return;
    start();
    join({"mpi"});
  }

 private:
  static bool holds(int (*ask)(int*)) {
    int answer = 0;
    ask(&answer);
    return answer != 0;
  }

  // If the program has started MPI itself, this involves no other rank.
  void start() {
    std::call_once(started_, [this] {
      const Site site{"mpi"};
      if (holds(MPI_Finalized)) site.fail("the program has called MPI_Finalize already");
      if (!holds(MPI_Initialized)) {
        check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level_), site);
        on_exit(finalize, this);
        join(site);
      }
      MPI_Query_thread(&thread_level_);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
      MPI_Comm_size(MPI_COMM_WORLD, &size_);
    });
  }

  void join(const Site& site) {
    // A copy, so that no message of the program's own can meet ours.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &world_), site);
    MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN);
    // MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF, whoever calls it.
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
    process_ = getpid();
  }

  // A rank that fails waits for nobody, and ends the job, which not every launcher would do. A
  // forked child is no rank.
  static void finalize(int status, void* value) {
    const auto& world = *static_cast<World*>(value);
    if (getpid() != world.process_ || holds(MPI_Finalized)) return;
    if (status == 0 || world.size_ == 1) {
      MPI_Finalize();
    } else {
      std::cout.flush();
      std::fflush(nullptr);
      MPI_Abort(MPI_COMM_WORLD, status);
    }
  }

  static int on_finalize(MPI_Comm /*self*/, int /*key*/, void* value, void* /*extra*/) {
    auto& world = *static_cast<World*>(value);
    try {
      while (!world.compare(kEnded, 0, {"mpi"}).is_same) world.difference(kEnded, {"mpi"});
    } catch (const std::exception&) {
      return MPI_ERR_OTHER;
    }
    return MPI_SUCCESS;
  }

  // Every rank gets the same answer.
  [[nodiscard]] Comparison compare(std::string_view summary, std::int64_t failures,
                                   const Site& site) const {
    const auto hash = static_cast<std::int64_t>(
        ir::hash_words(std::vector<std::int64_t>(summary.begin(), summary.end()), 0) >> 1);
    // The largest of a number's negatives is its smallest. The rank rides along with its failures.
    std::array<std::int64_t, 5> most{hash, -hash, failures * size_ + rank_, -failures,
                                     summary == kEnded ? 1 : 0};
    check(MPI_Allreduce(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, world_),
          site);
    const std::int64_t most_failures = most[2] / size_;
    return {.is_same = most[0] == -most[1],
            .is_in_step = most_failures == -most[3] || most[4] == 1,
            .most_failures = most_failures,
            .failed_rank = most[2] % size_};
  }

  // Every rank must call it, after a comparison that found other summaries.
  std::string difference(std::string_view summary, const Site& site) const {
    std::vector<std::array<char, kLongestSummary + 1>> all(size_);
    summary.copy(all[rank_].data(), kLongestSummary);
    check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), sizeof(all[0]), MPI_CHAR,
                        world_),
          site);
    const auto other = std::ranges::find_if(all, [&](const auto& text) { return text != all[0]; });
    if (other == all.end()) return cat("they differ somewhere after ", all[0].data());
    return cat("rank 0 is at ", all[0].data(), ", and rank ", other - all.begin(), " is at ",
               other->data());
  }

  void agree(const Site& site, const ir::Exchange& exchange, std::int64_t failures) override {
    start();
    if (holds(MPI_Finalized)) site.fail("the program has called MPI_Finalize already");
    if (thread_level_ < MPI_THREAD_SERIALIZED && !holds(MPI_Is_thread_main))
      site.fail("only the main thread may call MPI; ask MPI_Init_thread for MPI_THREAD_SERIALIZED");
    if (world_ == MPI_COMM_NULL) join(site);
    Comparison found = compare(exchange.summary, failures, site);
    // A rank that is behind throws, which is a failure of its own, and comes back a step later.
    for (; !found.is_in_step; found = compare(exchange.summary, failures, site)) {
      if (failures == found.most_failures) continue;
      site.fail("the step has failed on rank ", found.failed_rank,
                ", which has left out this collective and gone on; every rank should go on to its "
                "next step");
    }
    if (!found.is_same) {
      site.fail("the ranks disagree: ", difference(exchange.summary, site),
                "; all must call the same collectives in the same order, on the same shapes, types "
                "and keys");
    }
    if (exchange.count > INT_MAX)
      site.fail("it has ", exchange.count, " elements, and the limit is 2^31 - 1; split the array");
  }

  void transfer(const Site& site, const ir::Exchange& exchange, const std::byte* operand,
                std::byte* result) override {
    const auto count = static_cast<int>(exchange.count);
    MPI_Datatype type = type_of(exchange.dtype);
    if (exchange.op == ir::Op::AllReduce) {
      check(MPI_Allreduce(operand, result, count, type, MPI_SUM, world_), site);
    } else if (exchange.op == ir::Op::AllGather) {
      check(MPI_Allgather(operand, count, type, result, count, type, world_), site);
    } else {
      if (rank_ == exchange.root) std::copy_n(operand, count * itemsize(exchange.dtype), result);
      check(MPI_Bcast(result, count, type, static_cast<int>(exchange.root), world_), site);
    }
  }

  std::once_flag started_;
  MPI_Comm world_ = MPI_COMM_NULL;
  pid_t process_ = 0;
  int thread_level_ = MPI_THREAD_SINGLE;
  int rank_ = 0;
  int size_ = 1;
};

// As soon as the library is loaded, so that a graph from a file finds it too.
runtime::Immortal<World> the_world;

}  // namespace

int rank() { return the_world.value.rank(); }
int size() { return the_world.value.size(); }

}  // namespace lazuli::mpi

// MPI lets a library stand in front of its functions. There is no other way to hear of the end of a
// rank that has never called lazuli::mpi. The next definition is MPI's own, or a profiler's.
extern "C" __attribute__((visibility("default"))) int MPI_Finalize() {
  try {
    lazuli::mpi::the_world.value.join_before_the_end();
  } catch (const std::exception&) {
    return MPI_ERR_OTHER;
  }
  const auto next = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "MPI_Finalize"));
  return next != nullptr ? next() : PMPI_Finalize();
}
