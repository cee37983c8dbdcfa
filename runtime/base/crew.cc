#include "runtime/base/crew.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <optional>

#include "runtime/base/arithmetic.h"
#include "runtime/base/bytes.h"

namespace tflserve {
namespace {

constexpr int kMostThreadsPerJob = 16;
// The next operator usually follows within microseconds, and waking a thread takes dozens.
constexpr std::chrono::microseconds kSpinBeforeSleeping{60};
// A helper that takes longer than this to finish may have lost its core.
constexpr int kSpinsBeforeYielding = 2000;
// Each helper has scratch of its own, which no budget accounts for.
constexpr size_t kMostScratch = size_t{16} << 20;

}  // namespace

struct Crew::Job {
  // The pieces that one thread has yet to do. It takes from the front, and others from the back.
  struct alignas(kAlignment) Share {
    std::optional<int64_t> TakeNext() {
      const std::lock_guard lock(mutex);
      started = true;
      return next < end ? std::optional(next++) : std::nullopt;
    }

    std::mutex mutex;
    int64_t next = 0;
    int64_t end = 0;
    bool started = false;  // Its thread may be slow to wake, or never come.
  };

  void Work(int own, std::byte* scratch) {
    Share& share = shares[own];
    const auto more = [&] { return share.TakeNext().has_value(); };
    for (bool has_work = true; has_work; has_work = Steal(own)) {
      if (const std::optional<int64_t> first = share.TakeNext()) sweep(*first, more, scratch);
    }
  }

  // Refills a thread's empty share from another's.
  bool Steal(int own) {
    for (int k = 1; k < threads; ++k) {
      Share& other = shares[(own + k) % threads];
      const std::scoped_lock lock(other.mutex, shares[own].mutex);
      const int64_t left = other.end - other.next;
      if (left < (other.started ? least : 1)) continue;
      shares[own].end = other.end;
      other.end -= other.started ? CeilDiv(left, 2) : left;
      shares[own].next = other.end;
      return true;
    }
    return false;
  }

  Sweep sweep;
  int64_t least;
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

void Crew::Share(int64_t count, int64_t least, std::byte* scratch, size_t scratch_bytes,
                 Sweep sweep) {
  using enum Helper::Phase;
  std::array<Helper*, kMostThreadsPerJob> hired{};
  const int64_t wanted = scratch_bytes > kMostScratch ? 1 : std::min<int64_t>(Available(), count);
  int threads = 1;
  for (size_t k = 0; k < helpers_.size() && threads < wanted; ++k) {
    if (helpers_[k]->Move(kIdle, kReserved)) hired[threads++] = helpers_[k].get();
  }

  Job job{sweep, least, scratch_bytes, threads};
  for (int k = 0; k < threads; ++k) {
    job.shares[k].next = count * k / threads;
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
    for (int64_t spins = 0; hired[k]->phase != kDone; ++spins) {
      hwy::Pause();
      if (spins > kSpinsBeforeYielding) std::this_thread::yield();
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
    // Once no call is running, the core is better left to whoever reads the reply.
    while (helper.offers == seen && busy_ > 0 && busy_ < cores_ &&
           std::chrono::steady_clock::now() < give_up) {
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
