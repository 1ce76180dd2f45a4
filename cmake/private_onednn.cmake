# Builds of oneDNN for different threading runtimes have one soname and the same symbols, so in a process
# with two users, such as lazuli and JAX, one would get the other's. lazuli links a copy with names of its own.
function(lazuli_link_private_onednn target)
  get_target_property(type DNNL::dnnl TYPE)
  if(type STREQUAL STATIC_LIBRARY) # The version script hides that.
    target_link_libraries(${target} PRIVATE DNNL::dnnl)
    return()
  endif()
  find_program(LAZULI_PATCHELF patchelf REQUIRED)
  get_target_property(original DNNL::dnnl LOCATION)
  cmake_path(GET original PARENT_PATH folder)
  set(name liblazuli_dnnl-${PROJECT_VERSION}.so)
  set(copy ${PROJECT_BINARY_DIR}/${name})

  # The linker's --wrap gives our calls the same prefix as the copy's symbols.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only --format=posix ${original}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "([^ \n]+) [^\n]*" "\\1 __wrap_\\1" renames "${symbols}")
  string(REGEX REPLACE "([^ \n]+) [^\n]*" "--wrap=\\1" wraps "${symbols}")
  string(REGEX REPLACE "--wrap=_[^\n]*\n" "" wraps "${wraps}") # We call only its C functions.
  file(CONFIGURE OUTPUT ${copy}.renames CONTENT "${renames}")
  file(CONFIGURE OUTPUT ${copy}.wraps CONTENT "${wraps}")
  add_custom_command(OUTPUT ${copy} DEPENDS ${original} ${copy}.renames VERBATIM
    COMMAND ${LAZULI_PATCHELF} --rename-dynamic-symbols ${copy}.renames --output ${copy} ${original}
    COMMAND ${LAZULI_PATCHELF} --set-soname ${name} ${copy}
    COMMAND ${LAZULI_PATCHELF} --force-rpath --set-rpath "$ORIGIN:${folder}" ${copy})
  add_custom_target(lazuli_dnnl DEPENDS ${copy})

  add_dependencies(${target} lazuli_dnnl)
  target_include_directories(${target} SYSTEM PRIVATE $<TARGET_PROPERTY:DNNL::dnnl,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${target} PRIVATE ${copy})
  target_link_options(${target} INTERFACE LINKER:@${copy}.wraps)
  set_property(GLOBAL PROPERTY LAZULI_PRIVATE_ONEDNN ${copy})
  install(PROGRAMS ${copy} TYPE LIB)
endfunction()
