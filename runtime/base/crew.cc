#include "runtime/base/crew.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "runtime/base/bytes.h"

namespace tflserve {
namespace {

constexpr int kMostThreadsPerJob = 16;
// The next operator usually follows within microseconds, and waking a thread takes dozens.
constexpr std::chrono::microseconds kSpinBeforeSleeping{60};
// Each helper has scratch of its own, which no budget accounts for.
constexpr size_t kMostScratch = size_t{16} << 20;

}  // namespace

struct Crew::Job {
  // Each thread starts on its own share of the indices, then takes what is left of the others'.
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  void Work(int own, std::byte* scratch) {
    for (int k = 0; k < threads; ++k) {
      Share& share = shares[(own + k) % threads];
      for (int64_t index = share.next++; index < share.end; index = share.next++)
        task(index, scratch);
    }
  }

  Task task;
  size_t scratch_bytes;
  int threads;
  std::array<Share, kMostThreadsPerJob> shares{};
};

// A caller takes a helper from kIdle to kOffered. The helper then takes it to kWorking and kDone,
// unless the caller runs out of work first and withdraws the offer.
struct alignas(kAlignment) Crew::Helper {
  enum class Phase : uint8_t { kIdle, kReserved, kOffered, kWorking, kDone };

  bool Move(Phase from, Phase to) { return phase.compare_exchange_strong(from, to); }

  void Wake() {
    ++offers;
    offers.notify_one();
  }

  std::atomic<Phase> phase = Phase::kIdle;
  std::atomic<uint32_t> offers = 0;
  Job* job = nullptr;
  int share = 0;
};

Crew::Crew(int cores) : cores_(cores) {
  for (int k = 1; k < cores; ++k) {
    Helper& helper = *helpers_.emplace_back(std::make_unique<Helper>());
    threads_.emplace_back([this, &helper] { Serve(helper); });
  }
}

Crew::~Crew() {
  stopping_ = true;
  for (const auto& helper : helpers_) helper->Wake();
}

int Crew::Available() const {
  const int busy = std::max(busy_.load(std::memory_order_relaxed), 1);
  return std::clamp(cores_ / busy, 1, kMostThreadsPerJob);
}

void Crew::Share(int64_t count, std::byte* scratch, size_t scratch_bytes, Task task) {
  using enum Helper::Phase;
  std::array<Helper*, kMostThreadsPerJob> hired{};
  const int64_t wanted = scratch_bytes > kMostScratch ? 1 : std::min<int64_t>(Available(), count);
  int threads = 1;
  for (size_t k = 0; k < helpers_.size() && threads < wanted; ++k) {
    if (helpers_[k]->Move(kIdle, kReserved)) hired[threads++] = helpers_[k].get();
  }

  Job job{task, scratch_bytes, threads};
  for (int k = 0; k < threads; ++k) {
    job.shares[k].next.store(count * k / threads, std::memory_order_relaxed);
    job.shares[k].end = count * (k + 1) / threads;
  }
  for (int k = 1; k < threads; ++k) {
    hired[k]->job = &job;
    hired[k]->share = k;
    hired[k]->phase = kOffered;
    hired[k]->Wake();
  }
  job.Work(0, scratch);
  for (int k = 1; k < threads; ++k) {
    if (hired[k]->Move(kOffered, kIdle)) continue;
    for (int spins = 0; hired[k]->phase != kDone; ++spins) {
      spins < 2000 ? hwy::Pause() : std::this_thread::yield();
    }
    hired[k]->phase = kIdle;
  }
}

void Crew::Serve(Helper& helper) {
  using enum Helper::Phase;
  std::byte* scratch = nullptr;
  size_t scratch_bytes = 0;
  for (uint32_t seen = 0; !stopping_;) {
    const auto give_up = std::chrono::steady_clock::now() + kSpinBeforeSleeping;
    while (helper.offers == seen && busy_ < cores_ && std::chrono::steady_clock::now() < give_up) {
      hwy::Pause();
    }
    helper.offers.wait(seen);
    seen = helper.offers;
    if (!helper.Move(kOffered, kWorking)) continue;
    if (helper.job->scratch_bytes > scratch_bytes) {
      FreeAligned(scratch, scratch_bytes);
      scratch = AllocateAligned(helper.job->scratch_bytes);
      scratch_bytes = scratch != nullptr ? helper.job->scratch_bytes : 0;
    }
    if (helper.job->scratch_bytes <= scratch_bytes) helper.job->Work(helper.share, scratch);
    helper.phase = kDone;
  }
  FreeAligned(scratch, scratch_bytes);
}

}  // namespace tflserve
