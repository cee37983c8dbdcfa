// Fourier transforms of many real frames, with one frame in each lane of a vector.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tflserve {

// Works in double. A frame's result does not depend on the other frames, or on how many there are.
// Any thread may use it.
class RealFft {
 public:
  // The most frames that are transformed at once. Fewer take as long.
  static constexpr int64_t kGroup = 8;
  // A group of longer frames would not stay in the cache.
  static constexpr int64_t kMaxLength = 4096;

  struct Frames {
    const float* first;
    int64_t count;
    int64_t step;     // From one frame to the next, in floats.
    int64_t samples;  // How many each has, up to the length. Zeros follow them.
  };

  // `length` is a power of two, from 2 to kMaxLength.
  explicit RealFft(int64_t length);

  static constexpr int64_t ScratchBytes(int64_t length) {
    return kGroup * (length * int64_t{sizeof(double)} + (length + 2) * int64_t{sizeof(float)});
  }

  // Writes the first length / 2 + 1 terms for each frame. `scratch` must be aligned.
  void Transform(const Frames& frames, std::complex<float>* out, std::byte* scratch) const;

 private:
  std::vector<std::complex<double>> roots_;  // e^(-2 pi i k / length), for each k.
};

}  // namespace tflserve
