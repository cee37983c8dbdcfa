// Tells AddressSanitizer which bytes may be touched. In any other build none of this does anything.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__SANITIZE_ADDRESS__)
#define TFL_POISONS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TFL_POISONS
#endif
#endif

#ifdef TFL_POISONS
#include <sanitizer/asan_interface.h>
#endif

namespace tflserve {

#ifdef TFL_POISONS
inline constexpr bool kPoisons = true;
inline void Poison(const std::byte* data, size_t size) { ASAN_POISON_MEMORY_REGION(data, size); }
inline void Unpoison(const std::byte* data, size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(data, size);
}
#else
inline constexpr bool kPoisons = false;
inline void Poison(const std::byte* /*data*/, size_t /*size*/) {}
inline void Unpoison(const std::byte* /*data*/, size_t /*size*/) {}
#endif

// Left unused after each tensor of an arena, so that running off one does not land in the next.
inline constexpr int64_t kRedZoneBytes = kPoisons ? 8 : 0;

}  // namespace tflserve
