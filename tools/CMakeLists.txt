find_package(CLI11 2 REQUIRED CONFIG)

add_executable(lazuli_cli lazuli/bench.cpp lazuli/commands.cpp lazuli/inputs.cpp lazuli/job.cpp lazuli/main.cpp lazuli/progress.cpp
  lazuli/ranges.cpp lazuli/tune.cpp)
target_link_libraries(lazuli_cli PRIVATE lazuli::lazuli CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
if(LAZULI_WITH_ONNX)
  target_link_libraries(lazuli_cli PRIVATE lazuli::onnx)
endif()
target_compile_definitions(lazuli_cli PRIVATE
  LAZULI_VERSION="${PROJECT_VERSION}" LAZULI_WITH_ONNX=$<BOOL:${LAZULI_WITH_ONNX}>)
target_compile_options(lazuli_cli PRIVATE -Wall -Wextra -Wshadow)
# They only parse the arguments, and CLI11 and <regex> are slow to optimise.
set_source_files_properties(lazuli/main.cpp lazuli/ranges.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_target_properties(lazuli_cli PROPERTIES
  OUTPUT_NAME lazuli
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}"
  COMPILE_WARNING_AS_ERROR ${LAZULI_WARNINGS_AS_ERRORS})
install(TARGETS lazuli_cli)
add_dependencies(lazuli_installable lazuli_cli)
