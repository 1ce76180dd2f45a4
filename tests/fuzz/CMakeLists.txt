add_library(lazuli_fuzz_targets OBJECT coverage.cpp targets.cpp)
target_link_libraries(lazuli_fuzz_targets PRIVATE lazuli_objects)

# `./dev fuzz` sets this, in a build of its own: nothing else there would link.
set(LAZULI_LIBFUZZER "" CACHE FILEPATH "libFuzzer's archive")
if(NOT LAZULI_LIBFUZZER)
  return()
endif()
set(coverage -fsanitize-coverage=trace-pc,trace-cmp)
set(readers ir/characters.cpp ir/parse.cpp ir/scanner.cpp ir/verify.cpp frontend/io/file_pair.cpp
  frontend/io/npy.cpp frontend/io/npz.cpp frontend/io/safetensors.cpp frontend/io/shards.cpp)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/)
set_source_files_properties(${readers} DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES COMPILE_OPTIONS ${coverage})
target_compile_options(lazuli_onnx_objects PRIVATE ${coverage})

add_executable(lazuli_fuzz)
target_link_libraries(lazuli_fuzz PRIVATE
  lazuli_fuzz_targets lazuli_onnx_objects lazuli_objects ${LAZULI_LIBFUZZER})
target_link_options(lazuli_fuzz PRIVATE LINKER:--wrap=__sanitizer_cov_trace_pc)
