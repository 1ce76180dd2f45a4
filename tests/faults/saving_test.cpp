// What a save promises, checked between each two of its system calls.
#include <fcntl.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <set>
#include <thread>
#include <utility>

#include "tests/faults/traced.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr int kMixed = 99;
constexpr uid_t kNobody = 65534;

// A graph whose outputs are all `version`. One is in the text and one in the tensors, unless
// `Kept` leaves one out.
enum class Kept : std::uint8_t { InBoth, InText, InTensors };
Graph model(int version, Kept kept = Kept::InBoth) {
  std::vector<NDArray> outputs;
  if (kept != Kept::InText) outputs.push_back(evaluated(full({100}, version)));
  if (kept != Kept::InTensors) outputs.push_back(evaluated(full({2}, version)));
  return Graph::of(outputs);
}

int version_at(const fs::path& path) {
  const std::vector<NDArray> outputs = Graph::load(path)();
  const int version = outputs.front().to_vector<int>()[0];
  return version == outputs.back().to_vector<int>()[0] ? version : kMixed;
}

struct stat status_of(const fs::path& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
}

mode_t mode_of(const fs::path& path) { return status_of(path).st_mode & ALLPERMS; }

bool is_rename(const SystemCall& call) { return call.number == SYS_rename; }

class Saving : public ::testing::Test {
 protected:
  ~Saving() override { umask(old_umask_); }

  [[nodiscard]] Names files() const {
    Names names;
    for (const auto& entry : fs::directory_iterator(folder.path()))
      names.insert(entry.path().filename());
    return names;
  }

  // Runs `work` as another user, if this one may.
  static int as_nobody(const std::function<int()>& work) {
    return run_traced(
        [&] {
          if (geteuid() == 0 &&
              (setgroups(0, nullptr) != 0 || setgid(kNobody) != 0 || setuid(kNobody) != 0))
            return kMixed;
          return work();
        },
        [](const SystemCall&) { return kProceed; });
  }

  const SettingsGuard settings{Device::reference()};
  const TemporaryFolder folder;
  const fs::path path = folder / "m.lz", tensors = folder / "m.lz.safetensors";
  const Names pair{"m.lz", "m.lz.safetensors"};

 private:
  mode_t old_umask_ = umask(022);
};

// The parameter says whether the file system has files with no name.
class SavingInSteps : public Saving, public ::testing::WithParamInterface<bool> {
 protected:
  static int trace(const std::function<void()>& work,
                   const std::function<int(const SystemCall&)>& decide) {
    return run_traced([&] { return work(), 0; },
                      [&](const SystemCall& call) {
                        const int verdict = decide(call);
                        const bool is_unnamed = call.number == SYS_openat &&
                                                (call.arguments[2] & O_TMPFILE) == O_TMPFILE;
                        return verdict == kProceed && is_unnamed && !GetParam() ? ENOTSUP : verdict;
                      });
  }
};
INSTANTIATE_TEST_SUITE_P(, SavingInSteps, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Unnamed" : "Named"; });

TEST_P(SavingInSteps, ThePairAloneIsTheOldGraphAndThenTheNew) {
  const TemporaryFolder elsewhere;
  for (const Kept before : {Kept::InBoth, Kept::InText, Kept::InTensors}) {
    for (const Kept after : {Kept::InBoth, Kept::InText, Kept::InTensors}) {
      model(1, before).save(path);
      const Graph fresh = model(2, after);
      std::vector<int> versions;
      const auto look = [&](const SystemCall&) {
        const int version = version_at(path);
        if (versions.empty() || versions.back() != version) versions.push_back(version);
        for (const std::string& name : pair) {
          fs::remove(elsewhere / name);
          if (fs::exists(folder / name)) fs::copy(folder / name, elsewhere / name);
        }
        EXPECT_EQ(version_at(elsewhere / "m.lz"), version);
        return kProceed;
      };
      EXPECT_EQ(trace([&] { fresh.save(path); }, look), 0);
      EXPECT_EQ(versions, (std::vector{1, 2}));
      EXPECT_EQ(folder.read("m.lz"), fresh.text());
      EXPECT_EQ(files(), after == Kept::InText ? Names{"m.lz"} : pair);
    }
  }
}

TEST_P(SavingInSteps, AFirstSaveShowsNoTextUntilItLoads) {
  const Graph fresh = model(1);
  const auto look = [&](const SystemCall&) {
    EXPECT_TRUE(!fs::exists(path) || version_at(path) == 1);
    return kProceed;
  };
  EXPECT_EQ(trace([&] { fresh.save(path); }, look), 0);
  EXPECT_EQ(files(), pair);
}

TEST_P(SavingInSteps, AKillLeavesAGraphAndTheNextSaveRemovesItsDrafts) {
  const Graph old = model(1), fresh = model(2);
  old.save(path);
  int with_drafts = 0;
  for (int last = 0;; ++last) {
    const int status =
        trace([&] { fresh.save(path); },
              [&](const SystemCall& call) { return call.position == last ? kKill : kProceed; });
    if (status == 0) break;
    ASSERT_LE(version_at(path), 2) << last;
    with_drafts += files() != pair;
    old.save(path);
    ASSERT_EQ(files(), pair) << last;
    ASSERT_EQ(version_at(path), 1) << last;
  }
  // An unnamed draft is left only by a kill between its link and its rename.
  EXPECT_TRUE(GetParam() ? with_drafts == 3 : with_drafts > 3) << with_drafts;
}

TEST_P(SavingInSteps, KillsInARowLeaveAGraph) {
  const auto save_until_rename = [&](int version, int renames) {
    const Graph graph = model(version);
    const int before = version_at(path);
    const auto decide = [&](const SystemCall& call) {
      return is_rename(call) && --renames < 0 ? kKill : kProceed;
    };
    const int expected = renames < 2 ? before : version;
    EXPECT_EQ(trace([&] { graph.save(path); }, decide), kKill);
    EXPECT_EQ(version_at(path), expected);
  };
  for (int first = 0; first < 3; ++first) {
    for (int second = 0; second < 3; ++second) {
      model(1).save(path);
      save_until_rename(2, first);
      save_until_rename(3, second);
    }
  }
}

TEST_P(SavingInSteps, AFailedCallLeavesAGraphAndNoDraft) {
  const Graph old = model(1), fresh = model(2);
  for (const long failing : {SYS_rename, SYS_fsync, SYS_write}) {
    for (const bool goes_on_failing : {false, true}) {
      for (int first = 0;; ++first) {
        old.save(path);
        int seen = 0;
        const int status =
            trace([&] { fresh.save(path); },
                  [&](const SystemCall& call) {
                    if (call.number != failing) return kProceed;
                    const int place = seen++;
                    return place == first || (goes_on_failing && place > first) ? EIO : kProceed;
                  });
        ASSERT_EQ(files(), pair);
        ASSERT_LE(version_at(path), 2);
        if (seen <= first) {
          EXPECT_GE(first, 3);
          break;
        }
        EXPECT_EQ(status, kThrew);
        EXPECT_TRUE(goes_on_failing || version_at(path) == 2 || folder.read("m.lz") == old.text());
      }
    }
  }
}

TEST_P(SavingInSteps, EachRenameIsOnTheDiskBeforeTheNext) {
  model(1).save(path);
  const Graph fresh = model(2);
  std::string steps;
  const auto note = [&](const SystemCall& call) {
    if (call.number == SYS_fsync || is_rename(call)) steps += is_rename(call) ? 'R' : 's';
    return kProceed;
  };
  EXPECT_EQ(trace([&] { fresh.save(path); }, note), 0);
  EXPECT_EQ(steps, "sssRsRsRs");
}

TEST_P(SavingInSteps, AnotherSaveLeavesALiveDraftAlone) {
  const NDArray x = evaluated(arange(3));
  save_npy(folder / "x.npy", x * 0);
  std::size_t most = 0;
  bool has_removed = false;
  const auto save_beside = [&](const SystemCall& call) {
    // A named draft can be removed before it is locked. It is then made again, so do that once.
    const bool is_early = call.number == SYS_flock && call.arguments[1] == LOCK_EX;
    if (!is_early || !std::exchange(has_removed, true)) save_npy(folder / "other.npy", x);
    most = std::max(most, files().size());
    return kProceed;
  };
  EXPECT_EQ(trace([&] { save_npy(folder / "x.npy", x); }, save_beside), 0);
  EXPECT_EQ(most, 3U);
  EXPECT_TRUE(matches(load_npy(folder / "x.npy"), x));
  EXPECT_EQ(files(), (Names{"other.npy", "x.npy"}));
}

TEST_P(SavingInSteps, NoDraftOfAPrivateFileCanBeReadByOthers) {
  const Graph fresh = model(2);
  const NDArray x = evaluated(arange(3));
  const std::function<void()> saves[] = {
      [&] { fresh.save(path); }, [&] { save_npy(path, x); }, [&] { save_npz(path, {{"x", x}}); },
      [&] { save_safetensors(path, {{"x", x}}); }, [&] { Profiler().save(path); }};
  for (const auto& save : saves) {
    model(1, Kept::InText).save(path);
    chmod(path.c_str(), 0600);
    int drafts = 0;
    const auto look = [&](const SystemCall&) {
      for (const std::string& name : files()) {
        EXPECT_EQ(mode_of(folder / name), 0600U) << name;
        drafts += !pair.contains(name);
      }
      return kProceed;
    };
    EXPECT_EQ(trace(save, look), 0);
    EXPECT_GT(drafts, 0);
  }
}

TEST_F(Saving, ALoadThatASaveInterruptsGivesEitherGraph) {
  for (const Kept after : {Kept::InBoth, Kept::InText}) {
    const Graph old = model(1), fresh = model(2, after);
    std::set<int> versions;
    for (int last = 0, calls = 1; last < calls; ++last) {
      old.save(path);
      versions.insert(run_traced([&] { return version_at(path); },
                                 [&](const SystemCall& call) {
                                   if (call.position == last) fresh.save(path);
                                   calls = call.position + 1;
                                   return kProceed;
                                 }));
    }
    EXPECT_EQ(versions, (std::set{1, 2}));
  }
}

TEST_F(Saving, ASaveOfAnotherProcessWaitsForTheOneUnderWay) {
  const Graph first = model(2), second = model(3);
  // With no old files, links give the names.
  for (const auto& [step, steps] : {std::pair(SYS_linkat, 2), std::pair(SYS_rename, 3)}) {
    for (int last = 0; last < steps; ++last) {
      for (const std::string& name : pair) fs::remove(folder / name);
      if (step == SYS_rename) model(1).save(path);
      std::jthread other;
      int seen = 0;
      const auto interrupt = [&](const SystemCall& call) {
        if (call.number != step || seen++ != last) return kProceed;
        other = std::jthread([&] { second.save(path); });
        // Time to overtake, if it could. The result does not depend on this.
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        return kProceed;
      };
      EXPECT_EQ(run_traced([&] { return first.save(path), 0; }, interrupt), 0);
      other.join();
      EXPECT_EQ(version_at(path), 3);
      EXPECT_EQ(files(), pair);
    }
  }
}

TEST_F(Saving, ThreadsThatSaveAndLoadAtOnceSeeWholeGraphs) {
  std::atomic<int> faults = 0;
  for (int round = 0; round < 10; ++round) {
    for (const std::string& name : pair) fs::remove(folder / name);
    std::vector<std::jthread> threads;
    for (int version = 1; version <= 4; ++version) {
      threads.emplace_back([&, graph = model(version, version == 4 ? Kept::InText : Kept::InBoth)] {
        for (int i = 0; i < 5; ++i) {
          graph.save(path);
          faults += version_at(path) == kMixed;
        }
      });
    }
  }
  EXPECT_EQ(faults, 0);
  EXPECT_EQ(files(), version_at(path) == 4 ? Names{"m.lz"} : pair);
}

TEST_F(Saving, AnUnfinishedSaveLoadsFromAFolderThatCannotBeWritten) {
  model(1).save(path);
  const Graph fresh = model(2);
  int renames = 0;
  run_traced(
      [&] { return fresh.save(path), 0; },
      [&](const SystemCall& call) { return is_rename(call) && ++renames == 3 ? kKill : kProceed; });
  ASSERT_TRUE(has(folder.read("m.lz"), "Unfinished save"));
  chmod(folder.path().c_str(), 0555);
  EXPECT_EQ(as_nobody([&] { return version_at(path); }), 2);
  chmod(folder.path().c_str(), 0755);
}

TEST_F(Saving, EitherFileOfAFinishedPairCanBeReplacedByHand) {
  model(1).save(path);
  model(2).save(path);
  const std::string saved = folder.read("m.lz.safetensors");
  (void)folder.write("m.lz", model(1).text());
  EXPECT_TRUE(holds(Graph::load(path)()[1], {1, 1}));
  EXPECT_EQ(Graph::load(path)()[0](0).item<int>(), 2);
  save_safetensors(tensors, model(1).tensors());
  EXPECT_EQ(version_at(path), 1);
  model(1, Kept::InText).save(path);
  EXPECT_EQ(files(), pair);  // Tensors that a user wrote are never removed.
  model(2).save(path);
  EXPECT_EQ(folder.read("m.lz.safetensors"), saved);
}

TEST_F(Saving, LinksStayLinks) {
  fs::create_symlink("m.lz", folder / "latest.lz");
  for (const int version : {1, 2}) {
    model(version).save(folder / "latest.lz");
    EXPECT_EQ(version_at(path), version);
    EXPECT_EQ(version_at(folder / "latest.lz"), version);
  }
  EXPECT_EQ(files(), (Names{"latest.lz", "m.lz", "m.lz.safetensors"}));
  fs::rename(tensors, folder / "blob");
  fs::create_symlink("blob", folder / "latest.lz.safetensors");
  model(3).save(folder / "latest.lz");
  EXPECT_EQ(version_at(folder / "latest.lz"), 3);
  EXPECT_TRUE(fs::is_symlink(folder / "latest.lz") &&
              fs::is_symlink(folder / "latest.lz.safetensors"));
}

TEST_F(Saving, ADraftFromAnotherMachineIsRemovedOnlyWhenOld) {
  const fs::path draft = folder.write(".lazuli-draft-elsewhere-1", "");
  save_npy(path, ones({1}));
  EXPECT_TRUE(fs::exists(draft));
  fs::last_write_time(draft, fs::file_time_type::clock::now() - std::chrono::hours(25));
  save_npy(path, ones({1}));
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(Saving, ANewFileFollowsTheUmaskAndAnOldOneKeepsItsMode) {
  umask(027);
  save_npy(path, ones({1}));
  EXPECT_EQ(mode_of(path), 0640U);
  for (const mode_t mode : {0666, 0400, 0750}) {
    chmod(path.c_str(), mode);
    save_npy(path, ones({1}));
    EXPECT_EQ(mode_of(path), mode);
  }
}

TEST_F(Saving, KeepsTheOwnerAndTheGroupOrElseShutsTheNewGroupOut) {
  const NDArray x = evaluated(ones({1}));
  save_npy(path, x);
  if (chown(path.c_str(), 1234, 5678) != 0) GTEST_SKIP() << "only root can give files away";
  chmod(path.c_str(), 0640);
  save_npy(path, x);
  EXPECT_EQ(status_of(path).st_uid, 1234U);
  EXPECT_EQ(status_of(path).st_gid, 5678U);
  EXPECT_EQ(mode_of(path), 0640U);
  chmod(folder.path().c_str(), 0777);
  EXPECT_EQ(as_nobody([&] { return save_npy(path, x), 0; }), 0);
  EXPECT_EQ(status_of(path).st_gid, kNobody);
  EXPECT_EQ(mode_of(path), 0600U);
}

TEST_F(Saving, KeepsTheAccessListOfTheFileAndNotThatOfItsFolder) {
  constexpr auto kNoId = static_cast<std::uint32_t>(ACL_UNDEFINED_ID);
  const struct {
    posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
    posix_acl_xattr_entry entries[5]{{ACL_USER_OBJ, 6, kNoId},
                                     {ACL_USER, 4, kNobody},
                                     {ACL_GROUP_OBJ, 0, kNoId},
                                     {ACL_MASK, 4, kNoId},
                                     {ACL_OTHER, 0, kNoId}};
  } list;
  const auto give = [&](const fs::path& file, const char* name) {
    return setxattr(file.c_str(), name, &list, sizeof(list), 0) == 0;
  };
  const auto has_list = [&] {
    return getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) == sizeof(list);
  };
  save_npy(path, ones({1}));
  if (!give(folder.path(), "system.posix_acl_default")) GTEST_SKIP() << "there are no lists here";
  save_npy(path, ones({1}));
  EXPECT_FALSE(has_list());
  ASSERT_TRUE(give(path, "system.posix_acl_access"));
  save_npy(path, ones({1}));
  EXPECT_TRUE(has_list());
  EXPECT_EQ(mode_of(path), 0640U);
}

}  // namespace
}  // namespace lazuli::testing
