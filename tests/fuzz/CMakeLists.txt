# Fuzz targets. With libFuzzer they are for scripts/fuzz; without it they are ordinary tests, which
# replay the corpus and seeded mutations of it.
if(TFLSERVE_FUZZ)
  add_library(fuzz_driver INTERFACE)
  target_link_options(fuzz_driver INTERFACE -fsanitize=fuzzer)
  add_compile_options(-O1 -fno-sanitize=fuzzer-no-link)
else()
  add_library(fuzz_driver STATIC replay.cc)
  target_link_libraries(fuzz_driver PRIVATE fmt::fmt)
endif()

add_library(fuzz_support STATIC exercise.cc node_mutations.cc tensor_mutations.cc)
target_link_libraries(fuzz_support PUBLIC tflserve_runtime)

function(add_fuzz_target name corpus library)
  add_executable(${name}_fuzz ${name}_fuzz.cc)
  target_link_libraries(${name}_fuzz ${library} fuzz_driver)
  if(NOT TFLSERVE_FUZZ)
    add_test(NAME ${name}_fuzz
             COMMAND ${name}_fuzz -runs=3000 ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${corpus})
  endif()
endfunction()

add_fuzz_target(graph models fuzz_support)
add_fuzz_target(file models fuzz_support)
if(TFLSERVE_SERVER)
  add_fuzz_target(request request tflserve_server)
  add_fuzz_target(config config tflserve_server)
endif()
