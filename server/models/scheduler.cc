#include "server/models/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "server/models/lane.h"

namespace tflserve::server {
namespace {

// Less work than this is done sooner than another worker wakes.
constexpr auto kWorthSharing = std::chrono::microseconds(50);
// While calls are waiting, replies are sent together if none is held up for longer than this.
constexpr auto kLongestHold = std::chrono::microseconds(400);
// A flood of events must not keep the calls in hand from running.
constexpr int kMostEventsAtOnce = 256;

}  // namespace

class Scheduler::Worker {
 public:
  static inline thread_local Worker* current = nullptr;

  Worker(Scheduler& scheduler, EventSource& events) : scheduler_(scheduler), events_(events) {}

  void Start() {
    thread_ = std::thread([this] { Run(); });
  }
  void Join() {
    events_.Wake();
    thread_.join();
  }

  bool idle() const { return idle_.load(std::memory_order_relaxed); }

  // On the worker's own thread.
  void Attend(const std::shared_ptr<ModelVersion>& version) {
    if (!Serves(lanes_, version)) lanes_.emplace_back(version);
  }

  // On any thread.
  void Ask(const std::shared_ptr<ModelVersion>& version) {
    Post([&] {
      if (!Serves(mail_, version)) mail_.emplace_back(version);
    });
  }

 private:
  using Lanes = std::list<Lane>;

  static bool Serves(const Lanes& lanes, const std::shared_ptr<ModelVersion>& version) {
    return std::any_of(lanes.begin(), lanes.end(),
                       [&](const Lane& lane) { return lane.version() == version; });
  }

  template <typename Change>
  void Post(const Change& change) {
    {
      const std::lock_guard lock(mail_mutex_);
      change();
      has_mail_ = true;
    }
    if (idle_.exchange(false)) events_.Wake();
  }

  void Run() {
    current = this;
    pthread_setname_np(pthread_self(), "worker");
    while (!scheduler_.stopping_) {
      // Post sets `has_mail_` and then reads `idle_`, so one of the two threads sees the other.
      idle_ = true;
      if (!has_mail_) AwaitEvent();
      idle_ = false;
      CollectMail();
      if (!lanes_.empty()) WorkUntilIdle();
    }
  }

  // Going to sleep and being woken takes as much CPU time as a short wait, and delays the call. So
  // while each call comes soon after the one before, the worker waits awake.
  void AwaitEvent() {
    const Clock::time_point give_up = finished_ + scheduler_.busy_poll_;
    while (calls_come_quickly_ && Clock::now() < give_up) {
      if (events_.Poll()) return;
    }
    events_.Wait();
    calls_come_quickly_ = Clock::now() < give_up;
  }

  void WorkUntilIdle() {
    const Crew::Busy busy(&scheduler_.crew_);
    while (!lanes_.empty()) {
      for (int count = 0; count < kMostEventsAtOnce && events_.Poll();) ++count;
      CollectMail();
      for (auto lane = lanes_.begin(); lane != lanes_.end();) {
        TakeTurn(lane);
        // Whoever holds an instance of a version keeps a lane, so its queue is never orphaned.
        const bool finished = lane->idle() && lane->version()->pool.startable() == 0;
        lane = finished ? lanes_.erase(lane) : std::next(lane);
      }
    }
    finished_ = Clock::now();
  }

  void CollectMail() {
    if (!has_mail_) return;
    const std::lock_guard lock(mail_mutex_);
    has_mail_ = false;
    mail_.remove_if(
        [&](const Lane& lane) { return lane.idle() && Serves(lanes_, lane.version()); });
    lanes_.splice(lanes_.end(), mail_);
  }

  void TakeTurn(Lanes::iterator lane) {
    const Pool& pool = lane->version()->pool;
    Clock::time_point now = Clock::now();
    const Clock::time_point until = now + kSlice;
    lane->DropAbandoned(now);
    Clock::time_point flushed = now;
    do {
      if (now + lane->CostOf(1) > flushed + kLongestHold) {
        events_.Flush();
        flushed = now;
      }
      lane->TopUp(FairShare(*lane));
      ShareOut(lane);
      now = lane->Advance(until, &scheduler_.crew_);
    } while (now < until && pool.startable() > 0);
    events_.Flush();
    lane->AdvanceOvertime(&scheduler_.crew_);
  }

  // How many waiting rows to take, leaving as many for each idle worker.
  int64_t FairShare(const Lane& lane) const {
    const int64_t rows = lane.version()->pool.startable();
    if (rows <= 1 || lane.CostOf(rows) < 2 * kWorthSharing) return kMaxLockstep;
    return CeilDiv(rows, 1 + scheduler_.CountIdle());
  }

  // Gives idle workers what would otherwise wait for the `running` lane: its queue, and the others.
  void ShareOut(Lanes::iterator running) {
    if (running->CostOf(running->version()->pool.startable()) >= kWorthSharing) {
      if (Worker* other = scheduler_.FindIdle()) other->Ask(running->version());
    }
    if (lanes_.size() == 1 || running->idle() || running->CostOf(1) < kWorthSharing) return;
    for (auto next = lanes_.begin(); next != lanes_.end();) {
      const auto lane = next++;
      if (lane == running) continue;
      Worker* other = scheduler_.FindIdle();
      if (other == nullptr) return;
      other->Post([&] { other->mail_.splice(other->mail_.end(), lanes_, lane); });
    }
  }

  Scheduler& scheduler_;
  EventSource& events_;
  Lanes lanes_;
  Clock::time_point finished_;  // When it last ran out of work.
  bool calls_come_quickly_ = false;
  std::thread thread_;

  std::atomic<bool> idle_ = false;
  std::atomic<bool> has_mail_ = false;
  std::mutex mail_mutex_;
  Lanes mail_;
};

Scheduler::Scheduler(int threads, Duration busy_poll) : crew_(threads), busy_poll_(busy_poll) {}
Scheduler::~Scheduler() = default;

void Scheduler::Start(std::span<EventSource* const> sources) {
  for (EventSource* source : sources) workers_.push_back(std::make_unique<Worker>(*this, *source));
  for (const auto& worker : workers_) worker->Start();
}

void Scheduler::Stop() {
  stopping_ = true;
  for (const auto& worker : workers_) worker->Join();
}

void Scheduler::Attend(const std::shared_ptr<ModelVersion>& version) {
  if (Worker::current != nullptr) return Worker::current->Attend(version);
  Worker* worker = FindIdle();
  (worker != nullptr ? *worker : *workers_[next_++ % workers_.size()]).Ask(version);
}

Scheduler::Worker* Scheduler::FindIdle() const {
  for (const auto& worker : workers_) {
    if (worker->idle()) return worker.get();
  }
  return nullptr;
}

int Scheduler::CountIdle() const {
  return static_cast<int>(std::count_if(workers_.begin(), workers_.end(),
                                        [](const auto& worker) { return worker->idle(); }));
}

}  // namespace tflserve::server
