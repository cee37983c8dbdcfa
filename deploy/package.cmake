# `cmake --install` and `cpack`: the daemon, the example models and the documentation.
include(GNUInstallDirs)

# The compiler's C++ library is newer than the system's, so it goes along.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                OUTPUT_VARIABLE cxx_library OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH ${cxx_library} cxx_library)
install(FILES ${cxx_library} DESTINATION lib/tflserve RENAME libstdc++.so.6)
set_target_properties(tflserve PROPERTIES INSTALL_RPATH $ORIGIN/../lib/tflserve)

install(TARGETS tflserve)
install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/tflserve)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tflserve maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference server for TensorFlow Lite models")
set(CPACK_PACKAGE_DESCRIPTION
  "Serves .tflite files over gRPC and HTTP to clients of TensorFlow Serving and Triton.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
