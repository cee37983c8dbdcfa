# The interpreter: a library that knows nothing of gRPC.
find_package(hwy REQUIRED)
find_package(FlatBuffers NAMES FlatBuffers Flatbuffers flatbuffers REQUIRED)
find_program(FLATC flatc REQUIRED)
# FarmHash is linked in. KISS FFT, Random123 and gemmlowp are used only as headers.
find_library(FARMHASH libfarmhash.a REQUIRED)

set(schema_dir ${PROJECT_BINARY_DIR}/generated/runtime/format)
add_custom_command(
  OUTPUT ${schema_dir}/tflite_generated.h ${schema_dir}/tflite_bfbs_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --bfbs-gen-embed --bfbs-builtins --no-warnings
          -o ${schema_dir} ${CMAKE_CURRENT_SOURCE_DIR}/format/tflite.fbs
  DEPENDS format/tflite.fbs)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tflserve_runtime STATIC ${sources} ${schema_dir}/tflite_generated.h)
target_link_libraries(tflserve_runtime PUBLIC
  absl::statusor absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::strings
  fmt::fmt hwy::hwy flatbuffers::flatbuffers ${FARMHASH} Threads::Threads)
target_precompile_headers(tflserve_runtime PRIVATE ${common_headers})

# The kernels' targets: AVX-512 with and without VNNI, AVX2, NEON, and Highway's portable vectors.
set(skipped_targets "HWY_SSE4|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
set(simd_definitions
  HWY_WANT_AVX3_DL HWY_BROKEN_EMU128=0 "HWY_DISABLED_TARGETS=(${skipped_targets})")
# Short of integer registers, g++ parks them in vector ones, and the moves hold up the arithmetic.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(no_vector_spills -mtune=skylake-avx512)
endif()
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.cc)
set_source_files_properties(${kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "$<$<CONFIG:Release,RelWithDebInfo>:-O3>;-ffp-contract=off;-fno-strict-aliasing;${no_vector_spills}"
  COMPILE_DEFINITIONS "${simd_definitions}")
# This one says what to unroll itself, and -O3 would only multiply its many tiles.
set_property(SOURCE kernels/matmul.cc APPEND PROPERTY
  COMPILE_OPTIONS "$<$<CONFIG:Release,RelWithDebInfo>:-O2>")
