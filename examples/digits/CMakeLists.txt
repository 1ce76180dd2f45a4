find_package(CLI11 2 REQUIRED CONFIG)
add_executable(digits main.cpp training.cpp)
target_link_libraries(digits PRIVATE lazuli::mpi CLI11::CLI11)

# Not part of the default build, since it needs scikit-learn.
add_custom_command(OUTPUT data/images.npy data/labels.npy DEPENDS export.py
  COMMAND python ${CMAKE_CURRENT_SOURCE_DIR}/export.py data)
add_custom_target(digits_data DEPENDS data/images.npy)
