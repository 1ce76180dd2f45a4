# What the three shared libraries have in common.

# For a target that compiles part of one. Only what a header makes visible is exported.
function(lazuli_compile_as_library target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    COMPILE_WARNING_AS_ERROR ${LAZULI_WARNINGS_AS_ERRORS})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
  # A function that is defined out of sight of its public declaration would be hidden.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wmissing-declarations)
endfunction()

# Builds all that `cmake --install` copies.
add_custom_target(lazuli_installable)

# Adds the shared library `target`, which users know as lazuli::`name`.
function(lazuli_add_library target name)
  add_library(${target} SHARED ${ARGN})
  add_library(lazuli::${name} ALIAS ${target})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE LINKER:--no-undefined LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    LINK_DEPENDS ${exports}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH "$ORIGIN"
    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} EXPORT lazuli)
  add_dependencies(lazuli_installable ${target})
endfunction()
