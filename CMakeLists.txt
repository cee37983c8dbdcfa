cmake_minimum_required(VERSION 3.22)
project(tflserve VERSION 0.1.0 LANGUAGES C CXX)

option(TFLSERVE_SERVER "Build the daemon, and not only the runtime library" ON)
option(TFLSERVE_TESTS "Build the unit tests" OFF)
option(TFLSERVE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Kernels raise this to -O3. Everywhere else that costs build time and gains nothing.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -ffunction-sections -fdata-sections $<$<BOOL:${TFLSERVE_WERROR}>:-Werror>)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)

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
