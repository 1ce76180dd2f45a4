# The installed library, its headers and its CMake package.
include(CMakePackageConfigHelpers)

# A program must use the C++ runtime that lazuli was built against, which may be newer than its own
# compiler's. Where that lies beside the dependencies, the package points the linker at it.
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  if(EXISTS "${prefix}/lib/libstdc++.so")
    target_link_options(lazuli INTERFACE "-L${prefix}/lib" "LINKER:-rpath,${prefix}/lib"
      "LINKER:-rpath-link,${prefix}/lib")
    set_property(TARGET lazuli APPEND PROPERTY INSTALL_RPATH "${prefix}/lib")
    break()
  endif()
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lazuli)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/lazuli)
install(DIRECTORY include/lazuli TYPE INCLUDE)
install(EXPORT lazuli NAMESPACE lazuli:: FILE lazuliConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(lazuliConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/lazuliConfigVersion.cmake DESTINATION ${package_dir})
