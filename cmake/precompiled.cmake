# Precompiled headers. Parsing the standard library is a quarter of the time that a file takes.

set(LAZULI_STANDARD_HEADERS
  algorithm array atomic bit charconv chrono cmath complex cstring filesystem functional limits list map memory
  mutex numeric optional ranges set span string string_view tuple unordered_map utility variant vector)
list(TRANSFORM LAZULI_STANDARD_HEADERS REPLACE "(.+)" "<\\1>")

# Precompiles those, and any further headers, for `target`. A project that fetches lazuli gets none,
# since its compiler cache may not take them. So `./dev release-check`, which builds in that way,
# also finds a file that lacks an include.
function(lazuli_precompile target)
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  target_precompile_headers(${target} PRIVATE ${LAZULI_STANDARD_HEADERS} ${ARGN})
  # ccache needs this flag to see which precompiled header a file uses.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endfunction()
