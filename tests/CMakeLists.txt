find_package(GTest REQUIRED)

# Tests spend their time in the libraries, so their own code is compiled the quickest way.
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS unit/support/*.cc)
add_library(tflserve_test_support STATIC ${support})
target_link_libraries(tflserve_test_support PUBLIC tflserve_runtime GTest::gmock)
target_precompile_headers(tflserve_test_support PRIVATE ${common_headers} <gmock/gmock.h> <random>)

# One program for each folder of unit/: `ops_test`, `kernels_test`, ...
function(add_unit_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${folder}/*.cc)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test tflserve_test_support GTest::gmock_main ${ARGN})
    target_precompile_headers(${folder}_test REUSE_FROM tflserve_test_support)
    add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  endif()
endfunction()

foreach(folder format exec kernels ops passes tools)
  add_unit_tests(${folder})
endforeach()

if(NOT TFLSERVE_SANITIZE)  # It replaces operator new, as the sanitizers do.
  add_unit_tests(allocation)
endif()

add_subdirectory(fuzz)

set(page ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_executable(operators_page operators_page.cc)
target_link_libraries(operators_page tflserve_runtime)
add_custom_target(update_operators_page COMMAND operators_page > ${page})
add_test(NAME operators_page_is_current
  COMMAND sh -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:operators_page> ${page})
if(TFLSERVE_SERVER)
  add_unit_tests(server tflserve_server)
endif()
