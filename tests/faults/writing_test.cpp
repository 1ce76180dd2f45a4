// A write stops at each byte in turn, because there is no room or because the process is killed.
// The limit on a file's size does both: a write past it fails, or else raises a fatal signal.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "runtime/disk_cache.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;

enum class Fault : bool { NoRoom, Killed };
enum Outcome : std::uint8_t { Written, Refused, Killed, Other };

Outcome write_in_child(const std::function<void()>& write, Fault fault, rlim_t bytes) {
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    static_cast<void>(std::signal(SIGXFSZ, fault == Fault::Killed ? SIG_DFL : SIG_IGN));
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      write();
    } catch (const Error& error) {
      _exit(has(error.what(), "File too large") ? Refused : Other);
    }
    _exit(Written);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) return WTERMSIG(status) == SIGXFSZ ? Killed : Other;
  return static_cast<Outcome>(WEXITSTATUS(status));
}

class Writing : public ::testing::TestWithParam<Fault> {
 protected:
  using Save = std::function<void(const NDArray&)>;

  void stop_at_each_byte(const Save& save, const std::function<NDArray()>& load) const {
    const NDArray old = noise(1, {70}), fresh = noise(2, {80});
    save(old);
    const auto files = [&] { return std::distance(fs::directory_iterator(folder.path()), {}); };
    const auto before = files();
    rlim_t bytes = 0;
    for (;; ++bytes) {
      const Outcome outcome = write_in_child([&] { save(fresh); }, GetParam(), bytes);
      if (outcome == Written) break;
      ASSERT_EQ(outcome, GetParam() == Fault::Killed ? Killed : Refused) << bytes;
      ASSERT_TRUE(matches(load(), old)) << bytes;
      ASSERT_EQ(files(), before) << bytes;
    }
    EXPECT_GT(bytes, 320U);
    EXPECT_TRUE(matches(load(), fresh));
    std::cout << bytes << " faults injected\n";
  }

  const SettingsGuard settings{Device::reference()};
  const TemporaryFolder folder;
  const fs::path file = folder / "file";
};
INSTANTIATE_TEST_SUITE_P(, Writing, ::testing::Values(Fault::NoRoom, Fault::Killed),
                         [](const auto& test) {
                           return test.param == Fault::Killed ? "Killed" : "NoRoom";
                         });

TEST_P(Writing, LeavesTheOldNpyWhole) {
  stop_at_each_byte([&](const NDArray& x) { save_npy(file, x); }, [&] { return load_npy(file); });
}

TEST_P(Writing, LeavesTheOldSafetensorsWhole) {
  stop_at_each_byte([&](const NDArray& x) { save_safetensors(file, {{"x", x}}); },
                    [&] { return load_safetensors(file).at("x"); });
}

TEST_P(Writing, LeavesTheOldNpzWhole) {
  for (const auto save : {save_npz, save_npz_compressed}) {
    stop_at_each_byte([&](const NDArray& x) { save(file, {{"x", x}}, {}); },
                      [&] { return load_npz(file).at("x"); });
  }
}

TEST_P(Writing, LeavesBothFilesOfTheOldGraphWhole) {
  stop_at_each_byte([&](const NDArray& x) { Graph::of({-(-x)}).save(file); },
                    [&] { return Graph::load(file)()[0]; });
}

TEST_P(Writing, LeavesTheOldEntryOfTheCacheWhole) {
  runtime::DiskCache cache(folder / "cache");
  cache.insert("key", "old");
  const std::string fresh(200, 'x');
  rlim_t bytes = 0;
  for (; cache.find("key") != fresh; ++bytes) {
    ASSERT_EQ(cache.find("key"), "old");
    const Outcome outcome = write_in_child([&] { cache.insert("key", fresh); }, GetParam(), bytes);
    ASSERT_TRUE(outcome == Written || outcome == Killed);  // A cache that is full is no error.
    ASSERT_EQ(std::distance(fs::directory_iterator(folder / "cache"), {}), 1);
  }
  EXPECT_GT(bytes, fresh.size());
  std::cout << bytes - 1 << " faults injected\n";
}

TEST(AFullDisk, IsNamedInTheError) {
  EXPECT_TRUE(fails_with([] { save_npy("/dev/full", ones({4})); }, {"/dev/full", "No space left"}));
}

}  // namespace
}  // namespace lazuli::testing
