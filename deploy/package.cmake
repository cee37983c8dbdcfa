# `cmake --install` and `cpack`: the daemon, the example models and the documentation.
include(GNUInstallDirs)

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
