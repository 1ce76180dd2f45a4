// Loads an .npz file and saves its arrays again, for npz_files.py.
#include <iostream>
#include <lazuli/lazuli.hpp>

// The arguments are the file to read, a stored copy, a deflated copy, and any names to keep to.
int main(int argc, char** argv) try {
  if (argc < 4) return 2;
  std::map<std::string, lazuli::NDArray> arrays;
  if (argc == 4) arrays = lazuli::load_npz(argv[1]);
  for (int i = 4; i < argc; ++i) arrays[argv[i]] = lazuli::TensorFile(argv[1]).load(argv[i]);
  lazuli::save_npz(argv[2], arrays);
  lazuli::save_npz_compressed(argv[3], arrays);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
