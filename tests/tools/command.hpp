// A fixture that runs the `lazuli` command as a shell does.
#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "tests/support/testing.hpp"

namespace lazuli::testing {

class Command : public ::testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::copy("examples/layer.lz", folder.path());
    (void)folder.write("twice.lz",
                       "lazuli 1\n%x = input : float32[2]\n%y = add %x, %x\n%z = sum %y "
                       "axes=[0]\nreturn %y, %z\n");
    save_npy(folder / "x.npy", array({1.0F, 2.5F}));
  }

  // Runs in the test's folder, and returns the exit status.
  int lazuli(const std::string& arguments, const std::string& variables = "") {
    const int status = std::system(("cd '" + folder.path().string() + "' && " + variables +
                                    " '" LAZULI_COMMAND "' " + arguments + " >out 2>err")
                                       .c_str());
    out = folder.read("out");
    err = folder.read("err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void expect_refused(const std::string& arguments, int status,
                      std::initializer_list<std::string> parts) {
    EXPECT_EQ(lazuli(arguments), status) << arguments;
    EXPECT_EQ(out, "");
    for (const std::string& part : parts) EXPECT_TRUE(has(err, part));
  }

  const TemporaryFolder folder;
  std::string out;
  std::string err;
};

}  // namespace lazuli::testing
