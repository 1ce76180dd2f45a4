#include "runtime/disk_cache.hpp"

#include <thread>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;
using runtime::DiskCache;

class DiskCaches : public ::testing::Test {
 protected:
  [[nodiscard]] std::string only_entry() const {
    return "a/kernels/" + fs::directory_iterator(path)->path().filename().string();
  }

  const TemporaryFolder folder;
  const fs::path path = folder / "a/kernels";
  DiskCache cache{path, 8000};
};

TEST_F(DiskCaches, KeepBytesForOtherProcessesOfTheSameUser) {
  const std::string value("\0\n\r\xff", 4);
  EXPECT_EQ(cache.find("key\n1"), std::nullopt);
  cache.insert("key\n1", value);
  EXPECT_EQ(DiskCache(path).find("key\n1"), value);
  EXPECT_EQ(cache.find("key\n"), std::nullopt);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  fs::permissions(path, fs::perms::all);
  EXPECT_EQ(cache.find("key\n1"), std::nullopt);
}

TEST_F(DiskCaches, AnAlteredOrShortenedEntryIsAMiss) {
  cache.insert("key", "value");
  const std::string name = only_entry();
  const std::string whole = folder.read(name);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string altered = whole;
    altered[i] ^= 1;
    for (const std::string& damaged : {altered, whole.substr(0, i), whole + altered[i]}) {
      (void)folder.write(name, damaged);
      EXPECT_EQ(cache.find("key"), std::nullopt) << damaged;
    }
  }
  cache.insert("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
}

TEST_F(DiskCaches, EvictWhatWasUsedLongestAgo) {
  const std::string value(400, 'x');
  for (int i = 0; i < 100; ++i) {
    cache.insert(std::to_string(i), value);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ASSERT_EQ(cache.find("0"), value);
  }
  std::uint64_t bytes = 0;
  for (const auto& entry : fs::directory_iterator(path)) bytes += entry.file_size();
  EXPECT_LE(bytes, 8000U);
  EXPECT_EQ(cache.find("1"), std::nullopt);
  EXPECT_EQ(cache.find("99"), value);
}

TEST_F(DiskCaches, AFolderThatCannotBeMadeKeepsNothing) {
  for (const fs::path& place : {folder.write("file", "") / "kernels", fs::path()}) {
    DiskCache nowhere(place);
    nowhere.insert("key", "value");
    EXPECT_EQ(nowhere.find("key"), std::nullopt);
  }
}

}  // namespace
}  // namespace lazuli::testing
