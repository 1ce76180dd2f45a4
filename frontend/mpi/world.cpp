// The communicator of an MPI job. Before each exchange the ranks compare what they have come for,
// since MPI would hang or corrupt memory on a mismatch. A rank that ends says so in the same way.
#include <mpi.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "frontend/bridge.hpp"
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

class World final : public runtime::Communicator {
 public:
  World() { detail::use_communicator(*this); }

  int rank() override { return start(), rank_; }
  int size() override { return start(), size_; }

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
      while (world.disagreement(kEnded, {"mpi"})) continue;
    } catch (const std::exception&) {
      return MPI_ERR_OTHER;
    }
    return MPI_SUCCESS;
  }

  // Every rank gets the same answer.
  [[nodiscard]] std::optional<std::string> disagreement(std::string_view summary,
                                                        const Site& site) const {
    const std::uint64_t hash =
        ir::hash_words(std::vector<std::int64_t>(summary.begin(), summary.end()), 0) >> 1;
    std::array<std::int64_t, 2> range{static_cast<std::int64_t>(hash),
                                      -static_cast<std::int64_t>(hash)};
    check(MPI_Allreduce(MPI_IN_PLACE, range.data(), 2, MPI_INT64_T, MPI_MAX, world_), site);
    if (range[0] == -range[1]) return std::nullopt;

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

  void agree(const ir::Exchange& exchange) override {
    start();
    const Site site{info(exchange.op).name, exchange.where};
    if (holds(MPI_Finalized)) site.fail("the program has called MPI_Finalize already");
    if (thread_level_ < MPI_THREAD_SERIALIZED && !holds(MPI_Is_thread_main))
      site.fail("only the main thread may call MPI; ask MPI_Init_thread for MPI_THREAD_SERIALIZED");
    if (world_ == MPI_COMM_NULL) join(site);
    if (const std::optional<std::string> fault = disagreement(exchange.summary, site)) {
      site.fail("the ranks disagree: ", *fault,
                "; all must call the same collectives in the same order, on the same shapes and "
                "types");
    }
    if (exchange.count > INT_MAX)
      site.fail("it has ", exchange.count, " elements, and the limit is 2^31 - 1; split the array");
  }

  void transfer(const ir::Exchange& exchange, const std::byte* operand,
                std::byte* result) override {
    const Site site{info(exchange.op).name, exchange.where};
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
