#include <rankcheck/harness/process/activity.h>

#include <filesystem>
#include <fstream>
#include <iterator>

namespace rankcheck::harness {
namespace {

// As shares of the time that has passed.
constexpr double kLeastRunning = 0.1;
constexpr double kLeastRunnable = 0.6;

// Where /proc/PID/stat has the CPU time of a process, and of the children that it has waited for.
enum Whose { kOwn = 11, kChildrens = 13 };

int64_t ticks_of(pid_t pid, Whose whose) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), line);
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  const Names fields(std::istream_iterator<std::string>(rest), {});
  return fields.size() < 15 ? 0 : std::stoll(fields[whose]) + std::stoll(fields[whose + 1]);
}

std::vector<std::filesystem::path> threads_of(pid_t pid) {
  std::vector<std::filesystem::path> threads;
  std::error_code gone;
  std::filesystem::directory_iterator thread("/proc/" + std::to_string(pid) + "/task", gone);
  for (; !gone && thread != end(thread); thread.increment(gone)) threads.push_back(*thread);
  return threads;
}

}  // namespace

double cpu_seconds(pid_t pid) {
  return static_cast<double>(ticks_of(pid, kOwn) + ticks_of(pid, kChildrens)) /
         static_cast<double>(::sysconf(_SC_CLK_TCK));
}

std::vector<pid_t> descendants(pid_t pid, const std::set<pid_t>& apart) {
  std::vector<pid_t> family = {pid};
  for (size_t next = 0; next < family.size(); ++next) {
    for (const std::filesystem::path& thread : threads_of(family[next])) {
      std::ifstream children(thread / "children");
      for (pid_t child = 0; children >> child;) {
        if (!apart.contains(child)) family.push_back(child);
      }
    }
  }
  family.erase(family.begin());
  return family;
}

Activity::Times Activity::time_since(const Threads& before, const std::string& thread) {
  Times& now = threads_[thread];
  std::ifstream(thread + "/schedstat") >> now.running >> now.runnable;
  now.runnable += now.running;
  const auto known = before.find(thread);
  const Times then = known == before.end() ? Times() : known->second;
  return {now.running - then.running, now.runnable - then.runnable};
}

bool Activity::is_working(const std::set<pid_t>& apart) {
  const double passed = 1e9 * seconds_since(std::exchange(asked_, Clock::now()));
  const auto before = std::exchange(threads_, {});
  // Those may be too short-lived to be seen.
  const int64_t ticks = ticks_of(pid_, kChildrens);
  const double tick = 1e9 / static_cast<double>(::sysconf(_SC_CLK_TCK));
  double running = tick * static_cast<double>(ticks - std::exchange(ticks_of_children_, ticks));
  double runnable = 0;
  std::vector<pid_t> family = descendants(pid_, apart);
  family.push_back(pid_);
  for (const pid_t member : family) {
    for (const std::filesystem::path& thread : threads_of(member)) {
      const Times spent = time_since(before, thread);
      running += static_cast<double>(spent.running);
      runnable = std::max(runnable, static_cast<double>(spent.runnable));
    }
  }
  // It counts only towards the higher share. One refused connection can cost the tracer more than
  // the lower, and a rank that retries now and then is not at work.
  if (tracer_ > 0) {
    runnable += static_cast<double>(
        time_since(before, "/proc/self/task/" + std::to_string(tracer_)).runnable);
  }
  return running > kLeastRunning * passed || runnable > kLeastRunnable * passed;
}

}  // namespace rankcheck::harness
