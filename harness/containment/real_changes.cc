#include <fmt/format.h>
#include <rankcheck/harness/containment/real_changes.h>

#include <filesystem>
#include <set>

namespace rankcheck::harness {
namespace {

bool is_as_before(const struct stat& before, const struct stat& now) {
  const auto facts = [](const struct stat& each) {
    const timespec written = S_ISDIR(each.st_mode) ? timespec() : each.st_ctim;
    return std::tuple(each.st_ino, each.st_mode, each.st_uid, each.st_gid,
                      S_ISDIR(each.st_mode) ? 0 : each.st_size, written.tv_sec, written.tv_nsec);
  };
  return facts(before) == facts(now);
}

}  // namespace

RealChanges::RealChanges(const Names& writable, std::string folder) : folder_(std::move(folder)) {
  for (const std::string& given : writable) {
    std::error_code error;
    const auto path = std::filesystem::weakly_canonical(std::filesystem::absolute(given), error);
    if (error) throw UsageError(fmt::format("--writable {}: {}", given, error.message()));
    writable_.push_back(path.has_filename() ? path : path.parent_path());
  }
}

bool RealChanges::is_writable(const std::string& path) const {
  return std::ranges::any_of(writable_, [&](const auto& each) { return is_inside(path, each); });
}

bool RealChanges::leads_to_writable(const std::string& path) const {
  return std::ranges::any_of(writable_, [&](const auto& each) { return is_inside(each, path); });
}

void RealChanges::will_change(const std::string& path, int64_t run, bool replaces_all) {
  const struct stat now = status_of(path);
  Change& change = changes_.try_emplace(path, Change{now}).first->second;
  if (replaces_all || change.run == kLoading) change.run = run;
  if (run == kLoading || change.original) return;
  const bool can_be_kept = S_ISREG(now.st_mode) || S_ISDIR(now.st_mode) || S_ISLNK(now.st_mode);
  const std::string copy = can_be_kept ? child_of(folder_, std::to_string(originals_++)) : "";
  if (can_be_kept) make_stand_in(path, copy);
  if (S_ISREG(now.st_mode)) copy_content(path, copy);
  change.original = copy;
}

void RealChanges::will_move(const std::string& from, const std::string& to, int64_t run) {
  will_change(from, run);
  will_change(to, run, true);
  if (!S_ISDIR(status_of(from).st_mode)) return;
  for (const auto& entry : std::filesystem::directory_iterator(from))
    will_move(entry.path(), child_of(to, entry.path().filename().string()), run);
}

bool RealChanges::is_left_by_another(const std::string& path, int64_t run) const {
  if (changes_.empty() || path.size() <= 1) return false;
  const auto found = changes_.find(path);
  return (found != changes_.end() && found->second.original && found->second.run != run) ||
         is_left_by_another(parent_of(path), run);
}

bool RealChanges::holds_what_another_left(const std::string& folder, int64_t run) const {
  const std::string start = child_of(folder, "");
  for (auto each = changes_.lower_bound(start);
       each != changes_.end() && each->first.starts_with(start); ++each) {
    if (parent_of(each->first) == folder && is_left_by_another(each->first, run)) return true;
  }
  return false;
}

void RealChanges::undo_in(Disk& disk) const {
  // A folder comes before what is in it.
  for (const auto& [path, change] : changes_) {
    if (!change.original) continue;
    const Place now = disk.find(path, false);
    const bool is_still_a_folder =
        S_ISDIR(now.type) && S_ISDIR(status_of(*change.original).st_mode);
    if (now.error == 0 && now.path == path && !is_still_a_folder) disk.put(path, *change.original);
  }
}

Names RealChanges::list() const {
  Names removed, overwritten, made;
  std::set<std::string> listed_whole;
  for (const auto& [path, change] : changes_) {
    const struct stat now = status_of(path);
    if (is_as_before(change.before, now)) continue;
    const bool is_gone = now.st_mode == 0;
    const bool is_new = change.before.st_mode == 0;
    const bool is_folder = S_ISDIR((is_gone ? change.before : now).st_mode);
    if (is_folder && is_gone) listed_whole.insert(path);
    if (listed_whole.contains(parent_of(path))) continue;
    const char* verb = is_gone ? "removed" : is_new ? "made" : "changed";
    (is_gone  ? removed
     : is_new ? made
              : overwritten)
        .push_back(fmt::format("It really {} {}{}", verb, path, is_folder ? "/" : ""));
  }
  removed.insert(removed.end(), overwritten.begin(), overwritten.end());
  removed.insert(removed.end(), made.begin(), made.end());
  return removed;
}

}  // namespace rankcheck::harness
