#include <fmt/format.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/search/pipeline.h>

#include <thread>

namespace rankcheck::harness {
namespace {

// Most faults show in the first few cases. A batch grows with the row of passes before it, so a
// failure wastes at most about as much as was done until then.
constexpr int64_t kLeastPasses = 12;
constexpr int64_t kLargestBatch = 128;
constexpr size_t kMostBytesInABatch = 8 << 20;
constexpr int64_t kMostAtOnce = 4;
constexpr int64_t kMaxWorldAhead = 16;

bool is_large(const CaseResult& result) {
  return result.c.world > kMaxWorldAhead || std::ranges::any_of(result.jobs, [](const Job& job) {
           return job.patience > 1 || job.launch;
         });
}

size_t bytes_in(const Json& task) {
  if (!task.is_structured()) return task.is_binary() ? task.get_binary().size() : 0;
  size_t bytes = 0;
  for (const Json& part : task) bytes += bytes_in(part);
  return bytes;
}

bool has_passed(const CaseResult& result) {
  return std::ranges::none_of(result.outcomes, [](const Outcome& outcome) {
    return outcome.state == Outcome::kBroken || outcome.state == Outcome::kUnknown;
  });
}

}  // namespace

int64_t cases_at_once() {
  return number_from_environment("RANKCHECK_CASES_AT_ONCE")
      .value_or(std::min<int64_t>(std::thread::hardware_concurrency(), kMostAtOnce));
}

Pipeline::Pipeline(CaseRunner& runner, Mode mode, std::function<Case()> source, int64_t count,
                   int64_t at_once)
    : runner_(runner),
      mode_(mode),
      source_(std::move(source)),
      undrawn_(count),
      at_once_(at_once) {}

Pipeline::~Pipeline() {
  try {
    collect();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the search has no use for these cases.
  }
}

bool Pipeline::may_run_ahead() const { return mode_ == Mode::kSim && passes_ >= kLeastPasses; }

// A batch is all in memory, and a rank gets its part in one message. So it ends with the first
// large case, or once its tensors have added up.
Pipeline::Batch Pipeline::draw(int64_t most) {
  Batch batch;
  for (size_t bytes = 0; undrawn_ > 0 && std::ssize(batch) < most && bytes < kMostBytesInABatch;) {
    --undrawn_;
    batch.push_back(runner_.prepare(source_(), mode_));
    if (is_large(batch.back())) break;
    for (const Job& job : batch.back().jobs) {
      for (const Json& task : job.tasks) bytes += bytes_in(task);
    }
  }
  return batch;
}

void Pipeline::start(Batch batch) {
  running_ = std::move(batch);
  if (at_once_ < 2) return;
  // Cases of one world size would all queue for the same processes.
  const bool needs_copies = runner_.scope().pinned("world", 0) > 0;
  std::vector<Ahead> jobs;
  for (int64_t index = 0; index < std::ssize(running_); ++index) {
    CaseResult& result = running_[index];
    if (is_large(result) || runner_.space().is_costly(result.c.typed)) continue;
    result.ahead.resize(result.jobs.size());
    for (size_t job = 0; job < result.jobs.size(); ++job)
      jobs.push_back({&result.jobs[job], &result.ahead[job], needs_copies ? index % at_once_ : 0});
  }
  runner_.ranks().start(jobs, {.timeout = 2 * runner_.usual().timeout, .at_once = at_once_});
}

void Pipeline::collect() {
  runner_.ranks().wait();
  std::ranges::move(std::exchange(running_, {}), std::back_inserter(ready_));
}

// The batches are the same on any number of cores, and so are the cases of a seed.
void Pipeline::advance() {
  if (!may_run_ahead()) {
    ready_ = draw(1);
    return;
  }
  const int64_t size = std::min(passes_ / 2, kLargestBatch);
  if (running_.empty()) start(draw(size));
  Batch next = draw(size);
  collect();
  start(std::move(next));
}

CaseResult Pipeline::next() {
  if (ready_.empty()) advance();
  CaseResult result = std::move(ready_.front());
  ready_.pop_front();
  const bool ran_ahead = std::ranges::any_of(result.ahead, &std::optional<Run>::has_value);
  runner_.finish(result, runner_.usual());
  if (has_passed(result)) {
    ++passes_;
    return result;
  }
  passes_ = 0;
  collect();
  for (CaseResult& later : ready_) later.ahead.clear();
  if (!ran_ahead) return result;
  CaseResult alone =
      runner_.run(result.c, mode_, {.timeout = runner_.usual().timeout, .fresh = true});
  if (!result.failure() || alone.failure()) return alone;
  throw Disturbed(fmt::format("{}\ncase: {}", in_brief(result, runner_.kind()),
                              runner_.kind().describe(result.c)));
}

}  // namespace rankcheck::harness
