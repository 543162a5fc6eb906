#include <fmt/format.h>
#include <rankcheck/harness/containment/enclosure.h>
#include <rankcheck/harness/containment/snapshots.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>

namespace rankcheck::harness {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostMoments = 200;
// What a snapshot costs for each of its entries, so that thousands of small files use up the room
// too.
constexpr int64_t kEntryBytes = 64 << 10;
constexpr int64_t kMostRoom = int64_t{16} << 30;
// A file's time moves in ticks, so one that has changed this lately may change again unseen.
constexpr auto kTick = 20ms;
// One call writes a file that is this small, which a crash so leaves empty or whole.
constexpr off_t kUntornBytes = 256;

// Together they are longer than the hub takes to answer a thread that waits for it.
constexpr auto kBetweenLooks = 4ms;
constexpr int64_t kQuietLooks = 12;
constexpr auto kLongestWaitForSleepers = 2s;
constexpr auto kLongestWaitForRest = 20s;

bool is_running(pid_t thread) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{0}/task/{0}/stat", thread)), line);
  const size_t state = line.rfind(") ");
  return state != std::string::npos && std::string_view("RDt").find(line[state + 2]) != line.npos;
}

// A main thread that sleeps is polling for the others. Any other may be in the middle of a save.
bool sleeps_in_background(pid_t thread) {
  int64_t call = -1;
  std::ifstream(fmt::format("/proc/{0}/task/{0}/syscall", thread)) >> call;
  return (call == SYS_clock_nanosleep || call == SYS_nanosleep) &&
         number_in_proc(fmt::format("/proc/{}/status", thread), "Tgid") != thread;
}

std::chrono::nanoseconds time_of_change(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

bool is_same_version(const struct stat& a, const struct stat& b) {
  return a.st_mode == b.st_mode && a.st_size == b.st_size && time_of_change(a) == time_of_change(b);
}

struct stat status_on(const Disk& disk, const std::string& path) {
  const Place place = disk.find(path, false);
  return place.error == 0 && place.type != 0 ? status_of(place.source) : (struct stat){};
}

}  // namespace

Snapshots::Snapshots(std::vector<std::shared_ptr<Disk>> disks)
    : live_(std::move(disks)),
      room_(std::min<int64_t>(kMostRoom, live_.at(0)->free_bytes() / 4)),
      harness_(static_cast<pid_t>(::syscall(SYS_gettid))) {}

void Snapshots::keep_content(const std::string& from, const std::string& to) {
  const struct stat status = status_of(from);
  const auto known = versions_.find(status.st_ino);
  if (known != versions_.end() && is_same_version(known->second.status, status)) {
    require_done(::unlink(to.c_str()));
    return require_done(::link(known->second.copy.c_str(), to.c_str()));
  }
  room_ -= status.st_size;
  if (room_ < 0) throw std::system_error(ENOSPC, std::generic_category());
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  copy_content(from, to);
  if (now - time_of_change(status) > kTick) versions_[status.st_ino] = {status, to};
}

Disks Snapshots::snapshot() {
  Disks copies;
  try {
    for (const auto& disk : live_) {
      room_ -= kEntryBytes * std::ssize(disk->touched());
      if (room_ < 0) break;
      copies.push_back(std::make_shared<Disk>(*disk, Disk::kSharesNothing,
                                              std::bind_front(&Snapshots::keep_content, this)));
    }
  } catch (const std::system_error&) {
    room_ = -1;
  }
  is_partial_ = is_partial_ || room_ < 0;
  return room_ < 0 ? Disks() : copies;
}

void Snapshots::follow(int64_t number) {
  if (taken_.empty() || number > taken_.rbegin()->first) followed_ = number;
}

void Snapshots::before(Deed deed, const Disk& disk, const std::string& path) {
  // Processes share memory through these, and no restart would find them.
  if (is_inside(path, "/dev")) return;
  quiet_looks_ = 0;
  const auto own = std::ranges::find(live_, &disk, &std::shared_ptr<Disk>::get);
  if (!followed_ || own == live_.end()) return;
  std::vector<Moment>& way = ways_[*followed_];
  is_partial_ = is_partial_ || way.size() == kMostMoments;
  if (way.size() == kMostMoments) return;
  if (Disks disks = snapshot(); !disks.empty())
    way.push_back({{std::move(disks), deed, path}, static_cast<size_t>(own - live_.begin())});
}

bool Snapshots::has_rested(pid_t thread, const Enclosure& enclosure) {
  const Time now = std::chrono::steady_clock::now();
  const auto [own, is_new] = waiting_.try_emplace(thread, now);
  const auto waited = now - own->second;
  if (is_new) quiet_looks_ = 0;
  if (now - looked_ >= kBetweenLooks && quiet_looks_ < kQuietLooks) {
    looked_ = now;
    const auto is_busy = [&](pid_t each) {
      return !waiting_.contains(each) &&
             (is_running(each) || (waited < kLongestWaitForSleepers && sleeps_in_background(each)));
    };
    quiet_looks_ = std::ranges::any_of(enclosure.threads(), is_busy)
                       ? 0
                       : quiet_looks_ + (is_running(harness_) ? 0 : 1);
  }
  return quiet_looks_ >= kQuietLooks || waited > kLongestWaitForRest;
}

bool Snapshots::let_others_go_first(pid_t thread, const Enclosure& enclosure) {
  lagging_.insert(thread);
  if (!has_rested(thread, enclosure)) return false;
  lagging_.erase(thread);
  waiting_.erase(thread);
  quiet_looks_ = 0;
  return true;
}

// Each rank asks, and the last to come decides.
bool Snapshots::take(int64_t number, pid_t thread, const Enclosure& enclosure) {
  std::erase_if(lagging_, [&](pid_t each) { return enclosure.status_of(each).has_value(); });
  if (!has_rested(thread, enclosure) || !lagging_.empty()) return false;
  waiting_.erase(thread);
  if (!taken_.empty() && number < taken_.rbegin()->first) return true;
  if (Disks disks = snapshot(); !disks.empty())
    replaced_.push_back(std::exchange(taken_[number], std::move(disks)));
  if (followed_ == number) followed_.reset();
  return true;
}

void Snapshots::end(const Enclosure& enclosure) {
  listings_.insert(enclosure.plain_folders.begin(), enclosure.plain_folders.end());
  live_.clear();
  replaced_.clear();
  versions_.clear();
}

Disks Snapshots::at(int64_t number) const {
  const auto found = taken_.find(number);
  return found == taken_.end() ? Disks() : found->second;
}

// What the file came to hold is in the last snapshot before something else is done to it.
Disks Snapshots::torn(const std::vector<Moment>& way, size_t index, const Disks& last) const {
  const auto& [crash, disk] = way[index];
  std::string whole;
  for (size_t later = index + 1; later <= way.size(); ++later) {
    const Disks& disks = later < way.size() ? way[later].crash.disks : last;
    const Place file = disks.at(disk)->find(crash.path, false);
    if (file.error != 0 || !S_ISREG(file.type)) break;
    whole = file.source;
    if (later < way.size() && way[later].crash.path == crash.path) break;
  }
  const off_t size = status_of(whole).st_size;
  if (size == 0) return {};
  const auto copy = std::make_shared<Disk>(*crash.disks[disk], Disk::kSharesLargeFiles);
  const std::string file = copy->own(crash.path, false);
  std::ofstream(file).close();
  copy->made_or_removed(crash.path);
  if (size > kUntornBytes) copy_content(whole, file);
  require_done(::truncate(file.c_str(), size > kUntornBytes ? size / 2 : 0));
  Disks disks = crash.disks;
  disks[disk] = copy;
  return disks;
}

const std::vector<Snapshots::Crash>& Snapshots::crashes(int64_t number) const {
  const auto [all, is_new] = crashes_.try_emplace(number);
  if (!is_new || !ways_.contains(number) || !taken_.contains(number)) return all->second;
  const std::vector<Moment>& way = ways_.at(number);
  for (size_t index = 0; index < way.size(); ++index) {
    const Crash& crash = all->second.emplace_back(way[index].crash);
    try {
      if (Disks disks = crash.deed == kFill ? torn(way, index, at(number)) : Disks();
          !disks.empty())
        all->second.push_back({std::move(disks), kFill, way[index].crash.path, true});
    } catch (const std::system_error&) {
      is_partial_ = true;
    }
  }
  return all->second;
}

bool Snapshots::could_tell_apart(const Disks& a, const Disks& b) const {
  for (size_t disk = 0; disk < a.size(); ++disk) {
    const auto shows = [&](const std::string& path) {
      const auto below = looks_.lower_bound(path + '/');
      const bool is_seen =
          looks_.contains(path) || (below != looks_.end() && is_inside(*below, path));
      if (!is_seen && !listings_.contains(parent_of(path))) return false;
      const struct stat ours = status_on(*a[disk], path);
      const struct stat theirs = status_on(*b.at(disk), path);
      return (ours.st_mode & S_IFMT) != (theirs.st_mode & S_IFMT) ||
             (is_seen && !S_ISDIR(ours.st_mode) && !is_same_version(ours, theirs));
    };
    if (std::ranges::any_of(a[disk]->touched(), shows) ||
        std::ranges::any_of(b.at(disk)->touched(), shows))
      return true;
  }
  return false;
}

}  // namespace rankcheck::harness
