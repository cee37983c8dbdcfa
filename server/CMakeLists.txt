# The daemon.
find_package(Boost REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(RapidJSON REQUIRED)
find_package(ZLIB REQUIRED)
find_package(spdlog REQUIRED)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
# The CMake files of these two insist on programs and libraries that we do not use.
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
foreach(name config health inference serving tensorflow)
  set(stem ${generated_dir}/proto/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --cpp_out=${generated_dir} proto/${name}.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${name}.proto)
  list(APPEND messages ${stem}.pb.cc)
endforeach()
add_library(tflserve_messages STATIC ${messages})
target_compile_options(tflserve_messages PRIVATE -O0)  # No inference goes through them.
target_link_libraries(tflserve_messages PUBLIC protobuf::libprotobuf)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/server/cli/[^/]*$")
add_library(tflserve_server STATIC ${sources})
target_link_libraries(tflserve_server PUBLIC
  tflserve_runtime tflserve_messages ${GRPC_REFLECTION} PkgConfig::grpc PkgConfig::prometheus
  absl::inlined_vector spdlog::spdlog Boost::headers OpenSSL::SSL ZLIB::ZLIB)
target_precompile_headers(tflserve_server PRIVATE ${common_headers})
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS TFLSERVE_VERSION="${PROJECT_VERSION}")

# Debian 12's RapidJSON has an error in a template that nothing uses.
set_source_files_properties(
  codec/infer_json.cc codec/json_tensor.cc codec/predict_json.cc http/inference.cc PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "$<IF:$<CXX_COMPILER_ID:GNU>,-Wno-template-body,-fdelayed-template-parsing;-Wno-delayed-template-parsing-in-cxx20>")

file(GLOB commands CONFIGURE_DEPENDS cli/*.cc)
add_executable(tflserve ${commands})
target_link_libraries(tflserve PRIVATE tflserve_server CLI11::CLI11)
set_target_properties(tflserve PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# These run once or rarely, and optimizing their libraries' templates would double the build time.
file(GLOB cold CONFIGURE_DEPENDS api/*.cc repository/*.cc)
set_source_files_properties(${cold} cli/main.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)
