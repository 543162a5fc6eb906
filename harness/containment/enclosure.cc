#include <rankcheck/harness/containment/enclosure.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

namespace rankcheck::harness {
namespace {

constexpr size_t kMostDenials = 20;

}  // namespace

void Enclosure::admit(pid_t thread) {
  const std::scoped_lock lock(mutex_);
  alive_.insert(thread);
  ever_[thread].reset();
  if (has_ended_) ::kill(thread, SIGKILL);
}

void Enclosure::release(pid_t thread, int status) {
  const std::scoped_lock lock(mutex_);
  alive_.erase(thread);
  ever_[thread] = status;
}

std::optional<int> Enclosure::status_of(pid_t thread) const {
  const std::scoped_lock lock(mutex_);
  const auto found = ever_.find(thread);
  return found == ever_.end() ? std::nullopt : found->second;
}

bool Enclosure::is_empty() const {
  const std::scoped_lock lock(mutex_);
  return alive_.empty();
}

std::set<pid_t> Enclosure::threads() const {
  const std::scoped_lock lock(mutex_);
  return alive_;
}

bool Enclosure::has_had(pid_t thread) const {
  const std::scoped_lock lock(mutex_);
  return ever_.contains(thread);
}

bool Enclosure::holds(const std::string& path) const {
  const auto is_held_by = [&](pid_t thread) {
    const std::string folder = "/proc/" + std::to_string(thread);
    if (number_in_proc(folder + "/status", "Tgid") != thread) return false;
    std::error_code gone;
    for (std::filesystem::directory_iterator open(folder + "/fd", gone);
         !gone && open != std::filesystem::end(open); open.increment(gone)) {
      if (target_of(open->path()) == path) return true;
    }
    std::ifstream mappings(folder + "/maps");
    for (std::string line; std::getline(mappings, line);) {
      if (line.ends_with(' ' + path)) return true;
    }
    return false;
  };
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(alive_, is_held_by);
}

void Enclosure::end() {
  const std::scoped_lock lock(mutex_);
  has_ended_ = true;
  for (const pid_t thread : alive_) ::kill(thread, SIGKILL);
}

void Enclosure::deny(const std::string& words) {
  const std::scoped_lock lock(mutex_);
  if (denials_.size() < kMostDenials && !contains(denials_, words)) denials_.push_back(words);
}

Names Enclosure::denials() const {
  const std::scoped_lock lock(mutex_);
  return denials_;
}

void Enclosure::forbid(const std::string& words) {
  const std::scoped_lock lock(mutex_);
  if (forbidden_.empty()) forbidden_ = words;
}

void Enclosure::require_nothing_forbidden() const {
  const std::scoped_lock lock(mutex_);
  if (!forbidden_.empty()) throw UsageError(forbidden_);
}

}  // namespace rankcheck::harness
