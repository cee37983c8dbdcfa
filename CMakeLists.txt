cmake_minimum_required(VERSION 4.4)
project(tflserve VERSION 0.1.0 LANGUAGES C CXX)

if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
   AND NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR
    "${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}; expected "
    "GCC 16 or Clang 22, or later. Name one in CXX, and delete ${PROJECT_BINARY_DIR}.")
endif()

option(TFLSERVE_SERVER "Build the daemon, and not only the runtime library" ON)
option(TFLSERVE_TESTS "Build the unit tests" OFF)
option(TFLSERVE_WERROR "Treat warnings as errors" OFF)
option(TFLSERVE_FUZZ "Link the fuzz targets with libFuzzer (needs clang)" OFF)
set(TFLSERVE_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Kernels raise this to -O3. Everywhere else that costs build time and gains nothing.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Debian's Abseil includes <ciso646>, which answers with a #warning.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-cpp
                    -ffunction-sections -fdata-sections $<$<BOOL:${TFLSERVE_WERROR}>:-Werror>)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
if(TFLSERVE_SANITIZE)
  add_compile_options(-fsanitize=${TFLSERVE_SANITIZE} -fno-sanitize=vptr,object-size)
  add_link_options(-fsanitize=${TFLSERVE_SANITIZE})
endif()
if(TFLSERVE_SANITIZE MATCHES thread)
  # Protobuf's headers would add fields to its maps, which the installed library does not have.
  add_compile_options(-U__SANITIZE_THREAD__)
endif()
if(TFLSERVE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)

# Nearly every file reads these, which takes longer than compiling the rest of it.
set(common_headers
  <absl/container/flat_hash_map.h> <absl/functional/function_ref.h> <absl/status/statusor.h>
  <algorithm> <chrono> <cmath> <fmt/core.h> <map> <mutex> <numeric> <span> <thread>)

add_subdirectory(runtime)
if(TFLSERVE_SERVER)
  add_subdirectory(server)
endif()
if(TFLSERVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(TFLSERVE_SERVER)
  include(deploy/package.cmake)
endif()
