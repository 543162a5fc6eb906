#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/plain_folders.h>

#include <algorithm>

namespace rankcheck::harness {
namespace {

// Each costs a run.
constexpr size_t kMostChangedFolders = 2;

bool holds_only_files(const std::string& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error); !error && each != end(each);
       each.increment(error)) {
    if (!each->is_symlink(error) && !each->is_regular_file(error) && !each->is_directory(error))
      return false;
  }
  return !error;
}

}  // namespace

bool declare_plain(const Place& folder, View& view) {
  Containment& containment = *view.containment;
  const Names& changed = containment.changed_plain_paths;
  const auto is_near = [&](const std::string& path) {
    return parent_of(path) == folder.path || is_inside(folder.path, path) ||
           contains(folder.links, path);
  };
  const auto holds_it = [&](const char* top) { return is_inside(folder.path, top); };
  if (folder.error != 0 || !S_ISDIR(folder.type) || folder.state != Place::kReal ||
      !folder.is_direct || changed.size() >= kMostChangedFolders ||
      std::ranges::any_of(changed, is_near) ||
      std::ranges::any_of(std::array{"/proc", "/sys", "/dev"}, holds_it) ||
      containment.is_ours(folder.path) || containment.real_changes().is_writable(folder.path) ||
      containment.real_changes().leads_to_writable(folder.path))
    return false;
  std::set<std::string>& plain = view.enclosure->plain_folders;
  // With a disk for each node, another node may have changed it.
  const auto written = view.enclosure->written.lower_bound(folder.path + '/');
  if (written != view.enclosure->written.end() && is_inside(written->first, folder.path))
    return false;
  if (!plain.contains(folder.path) && !holds_only_files(folder.path)) return false;
  plain.insert(folder.path);
  plain.insert(folder.links.begin(), folder.links.end());
  return true;
}

void require_not_plain(const std::string& path, View& view) {
  Enclosure& enclosure = *view.enclosure;
  const std::set<std::string>& plain = enclosure.plain_folders;
  const auto below = plain.lower_bound(path + '/');
  if (!plain.contains(path) && !plain.contains(parent_of(path)) &&
      (below == plain.end() || !is_inside(*below, path)))
    return;
  if (!enclosure.must_be_repeated.exchange(true))
    view.containment->changed_plain_paths.push_back(path);
  enclosure.end();
  throw Errno{EINTR};
}

}  // namespace rankcheck::harness
