#include <dirent.h>
#include <fmt/format.h>
#include <rankcheck/harness/containment/disk.h>
#include <rankcheck/harness/data/file.h>
#include <unistd.h>

#include <atomic>

namespace rankcheck::harness {
namespace {

// The kernel's own limit.
constexpr size_t kMostLinks = 40;
// A folder's new entries come after all of its real ones.
constexpr uint32_t kFirstNewPosition = 1U << 30;

std::string new_mirror_in(const std::string& home) {
  static std::atomic<int64_t> mirrors = 0;
  return child_of(home, std::to_string(mirrors++));
}

std::vector<Disk::Entry> real_entries_of(const std::string& folder) {
  std::vector<Disk::Entry> entries;
  DIR* stream = ::opendir(folder.c_str());
  require_done(stream == nullptr ? -1 : 0);
  while (const dirent* entry = ::readdir(stream)) {
    entries.push_back(
        {entry->d_name, entry->d_ino, entry->d_type, static_cast<uint32_t>(entries.size())});
  }
  ::closedir(stream);
  return entries;
}

// What /proc/self or /proc/thread-self leads to for that thread, and not for us.
std::string own_folder_in_proc(const std::string& link, pid_t thread) {
  if (thread == 0) return target_of(link);
  const int64_t process = number_in_proc(fmt::format("/proc/{}/status", thread), "Tgid");
  return link == "/proc/self" ? std::to_string(process)
                              : fmt::format("{}/task/{}", process, thread);
}

}  // namespace

struct Disk::Step {
  std::string path;
  std::string source;
  const Node* node;  // null off the mirror
  Place::State state;
  mode_t type;
  uid_t owner = 0;
  int error = 0;
};

Disk::Disk(std::string home)
    : home_(std::move(home)), root_(new_mirror_in(home_)), next_position_(kFirstNewPosition) {
  top_ = stand_in("", "/");
}

Disk::Disk(const Disk& other, Sharing sharing, const Fill& fill)
    : home_(other.home_),
      root_(new_mirror_in(home_)),
      moved_(other.moved_),
      next_position_(other.next_position_) {
  Copies copies;
  top_ = copy_of(other, *other.top_, "", sharing, fill, copies);
}

Disk::~Disk() { remove_tree(root_); }

std::shared_ptr<Disk::Node> Disk::copy_of(const Disk& other, const Node& node,
                                          const std::string& path, Sharing sharing,
                                          const Fill& fill, Copies& copies) {
  const std::string from = other.mirrored(path);
  const std::string to = mirrored(path);
  auto& [copy, first_name] = copies[&node];
  // A socket or a FIFO is the same one only under a link.
  const bool is_special = node.is_own && (S_ISSOCK(node.type) || S_ISFIFO(node.type));
  if (copy || is_special) {
    require_done(::link((copy ? first_name : from).c_str(), to.c_str()));
  } else {
    make_stand_in(from, to);
  }
  if (copy) return copy;
  copy = std::make_shared<Node>(node);
  first_name = to;
  if (sharing == kSharesLargeFiles && S_ISREG(node.type) &&
      status_of(from).st_size >= kLargeFileBytes) {
    copy->origin = from;
    copy->is_own = false;
  }
  if (!S_ISDIR(node.type) && !(S_ISREG(node.type) && copy->is_own)) return copy;
  const Unlocked source(from);
  const Unlocked target(to);
  if (S_ISREG(node.type)) {
    fill(from, to);
    ++changes_;
  }
  for (auto& [name, child] : copy->children) {
    if (child.node)
      child.node = copy_of(other, *child.node, path + '/' + name, sharing, fill, copies);
  }
  copy_times(status_of(from), to);
  return copy;
}

Disk::Step Disk::step_into(const Step& folder, std::string_view name) const {
  Step step{child_of(folder.path, name), "", nullptr, Place::kOwn, 0};
  bool is_real = folder.state != Place::kOwn;
  if (folder.node != nullptr) {
    if (const auto child = folder.node->children.find(name); child != folder.node->children.end()) {
      step.node = child->second.node.get();
      is_real = false;
    }
  }
  if (is_real) {
    step.state = Place::kReal;
    step.source = child_of(folder.source, name);
    struct stat status = {};
    if (::lstat(step.source.c_str(), &status) != 0 && errno != ENOENT) step.error = errno;
    step.type = status.st_mode & S_IFMT;
    step.owner = status.st_uid;
    return step;
  }
  if (step.node != nullptr)
    std::tie(step.type, step.owner) = std::tie(step.node->type, step.node->owner);
  if (step.node != nullptr && !step.node->is_own) step.state = Place::kTaken;
  step.source = step.state == Place::kTaken ? step.node->origin : mirrored(step.path);
  return step;
}

Place Disk::find(std::string_view path, bool follows_last_link, pid_t thread) const {
  Place place;
  std::vector<Step> steps = {{"/", "/", top_.get(), Place::kTaken, S_IFDIR}};
  std::string rest = shown_if_mirrored(path, place);
  for (size_t at = 0; (at = rest.find_first_not_of('/', at)) != std::string::npos;) {
    const std::string name = rest.substr(at, rest.find('/', at) - at);
    at += name.size();
    if (!S_ISDIR(steps.back().type)) place.error = steps.back().type == 0 ? ENOENT : ENOTDIR;
    if (place.error != 0) break;
    if (name == ".." && steps.size() > 1) steps.pop_back();
    if (name == "." || name == "..") continue;
    Step& step = steps.emplace_back(step_into(steps.back(), name));
    place.error = step.error;
    place.is_direct = place.is_direct && step.source == step.path;
    const bool is_last = rest.find_first_not_of('/', at) == std::string::npos;
    if (!S_ISLNK(step.type) || (is_last && !follows_last_link)) continue;

    place.links.push_back(step.path);
    if (place.links.size() > kMostLinks) place.error = ELOOP;
    const bool is_self = step.path == "/proc/self" || step.path == "/proc/thread-self";
    std::string target = is_self ? own_folder_in_proc(step.path, thread) : target_of(step.source);
    if (process_of(step.path) > 0) {
      // Such a link leads to an open file, and its text is only the name that the file has really.
      struct stat status = {};
      if (::stat(step.source.c_str(), &status) != 0) place.error = errno;
      if (!leads_to_a_name(step.source)) {
        step.state = Place::kNameless;
        step.type = S_ISDIR(status.st_mode) ? 0 : status.st_mode & S_IFMT;
        continue;
      }
      const std::string known = shown(target);
      place.is_direct = place.is_direct && known == target;
      target = known;
    }
    rest = shown_if_mirrored(target, place) + rest.substr(at);
    at = 0;
    steps.resize(rest.starts_with('/') ? 1 : steps.size() - 1, steps[0]);
  }
  place.ends_in_slash = rest.ends_with('/');
  Step& last = steps.back();
  place.path = std::move(last.path);
  place.source = std::move(last.source);
  place.state = last.state;
  place.type = last.type;
  place.owner = last.owner;
  return place;
}

// A mirror's name gets out through /proc/self/maps, and as the $0 of a script that the run wrote.
std::string Disk::shown_if_mirrored(std::string_view path, Place& place) const {
  if (!is_inside(path, home_) || path == home_) return std::string(path);
  place.is_direct = false;
  return shown(std::string(path));
}

std::string Disk::shown(const std::string& source) const {
  if (is_in_a_mirror(source)) {
    const size_t start = source.find('/', home_.size() + 1);
    return start == std::string::npos ? "/" : source.substr(start);
  }
  if (!source.starts_with('/')) return source;
  std::string path = source;
  for (std::string above = source; above != "/" && !moved_.empty(); above = parent_of(above)) {
    const auto found = moved_.find(above);
    if (found == moved_.end()) continue;
    path.replace(0, above.size(), found->second);
    break;
  }
  const Child* child = child_at(path);
  if (child == nullptr || (child->node && child->node->origin == source)) return path;
  // The run has renamed or removed the file. It seldom asks then, so no table is kept of those.
  const std::string renamed = path_with_origin(*top_, source);
  return renamed.empty() ? path + " (deleted)" : renamed;
}

std::string Disk::path_with_origin(const Node& folder, const std::string& origin) const {
  for (const auto& [name, child] : folder.children) {
    if (!child.node) continue;
    const std::string below = path_with_origin(*child.node, origin);
    if (child.node->origin == origin || !below.empty()) return '/' + name + below;
  }
  return "";
}

Names Disk::touched() const {
  Names paths;
  for (std::vector<std::pair<std::string, const Node*>> todo = {{"", top_.get()}}; !todo.empty();) {
    const auto [folder, node] = std::move(todo.back());
    todo.pop_back();
    for (const auto& [name, child] : node->children) {
      paths.push_back(folder + '/' + name);
      if (child.node) todo.emplace_back(paths.back(), child.node.get());
    }
  }
  return paths;
}

int64_t Disk::free_bytes() const {
  return static_cast<int64_t>(std::filesystem::space(home_).available);
}

const Disk::Child* Disk::child_at(const std::string& path) const {
  const std::shared_ptr<Node> folder = path == "/" ? nullptr : node_at(parent_of(path));
  if (!folder) return nullptr;
  const auto child = folder->children.find(last_name(path));
  return child == folder->children.end() ? nullptr : &child->second;
}

std::shared_ptr<Disk::Node> Disk::node_at(const std::string& path) const {
  const Child* child = child_at(path);
  return child != nullptr ? child->node : path == "/" ? top_ : nullptr;
}

struct stat Disk::status_of_taken_folder(const Place& folder) const {
  // It keeps its inode, since programs that walk a tree compare those on their way back up.
  struct stat status = status_of(folder.source);
  const struct stat ours = status_of(mirrored(folder.path));
  if (ours.st_mode != node_at(folder.path)->mode_when_taken) status.st_mode = ours.st_mode;
  status.st_atim = ours.st_atim;
  status.st_mtim = ours.st_mtim;
  status.st_nlink = 1;  // which says that its subfolders are not counted
  return status;
}

void Disk::list(const Place& folder, uint32_t position,
                const std::function<bool(const Entry&)>& take) {
  Node& node = *node_at(folder.path);
  const auto entry_of = [&](const std::string& name, uint32_t at) {
    const Step step = step_into({folder.path, folder.source, &node, folder.state, S_IFDIR}, name);
    return Entry{name, status_of(step.source).st_ino, static_cast<unsigned char>(IFTODT(step.type)),
                 at};
  };
  if (position == 0) node.real_entries = real_entries_of(node.origin);
  for (size_t index = position; index < node.real_entries.size(); ++index) {
    const Entry& real = node.real_entries[index];
    const auto child = node.children.find(real.name);
    const bool is_touched = child != node.children.end();
    if (is_touched && !(child->second.node && child->second.hides)) continue;
    if (!take(is_touched ? entry_of(real.name, real.position) : real)) return;
  }
  std::map<uint32_t, const std::string*> added;
  for (const auto& [name, child] : node.children) {
    if (!child.hides && child.position >= position) added[child.position] = &name;
  }
  for (const auto& [at, name] : added) {
    if (!take(entry_of(*name, at))) return;
  }
}

std::shared_ptr<Disk::Node> Disk::stand_in(const std::string& path, const std::string& origin) {
  make_stand_in(origin, mirrored(path));
  const struct stat status = status_of(origin);
  const mode_t type = status.st_mode & S_IFMT;
  return std::make_shared<Node>(
      Node{type, origin, S_ISLNK(type), status.st_uid, status_of(mirrored(path)).st_mode});
}

void Disk::set(const std::string& path, std::shared_ptr<Node> node) {
  Node& folder = *node_at(parent_of(path));
  const std::string name = last_name(path);
  const auto [child, is_new] = folder.children.try_emplace(name);
  if (is_new) {
    child->second.position = next_position_++;
    child->second.hides =
        !folder.origin.empty() && status_of(child_of(folder.origin, name)).st_mode != 0;
  }
  child->second.node = std::move(node);
  if (!child->second.node && !child->second.hides) folder.children.erase(child);
}

void Disk::put(const std::string& path, const std::string& source) {
  place_stand_in(path, source);
  if (S_ISDIR(status_of(source).st_mode)) moved_[source] = path;
}

void Disk::place_stand_in(const std::string& path, const std::string& source) {
  const std::string folder = take(parent_of(path));
  const struct stat before = status_of(folder);
  const Unlocked unlocked(folder);
  if (node_at(path)) remove_tree(mirrored(path));
  set(path, source.empty() ? nullptr : stand_in(path, source));
  copy_times(before, folder);
}

std::string Disk::take(const std::string& path) {
  ++changes_;
  if (node_at(path)) return mirrored(path);
  take(parent_of(path));
  const Place place = find(path, false);
  if (place.type != 0) place_stand_in(path, place.source);
  return mirrored(path);
}

std::string Disk::own(const std::string& path, bool keeps_content) {
  std::string ours = take(path);
  const std::shared_ptr<Node> node = node_at(path);
  if (!node || node->is_own || S_ISDIR(node->type)) return ours;
  if (!S_ISREG(node->type)) throw std::system_error(ENOTSUP, std::generic_category());
  if (keeps_content) copy_content(node->origin, ours);
  node->is_own = true;
  return ours;
}

void Disk::made_or_removed(const std::string& path) {
  const mode_t type = status_of(mirrored(path)).st_mode & S_IFMT;
  if (type == 0 || !node_at(path))
    set(path, type == 0 ? nullptr : std::make_shared<Node>(Node{type, "", true, ::geteuid()}));
}

void Disk::renamed(const std::string& from, const std::string& to, bool were_swapped) {
  const std::shared_ptr<Node> moving = node_at(from);
  const std::shared_ptr<Node> other = node_at(to);
  if (moving == other) return;  // Between two names of one file, nothing happens.
  set(to, moving);
  set(from, were_swapped ? other : nullptr);
  if (!S_ISDIR(moving->type) && !(were_swapped && S_ISDIR(other->type))) return;
  for (auto& [origin, path] : moved_) {
    if (is_inside(path, from)) {
      path.replace(0, from.size(), to);
    } else if (were_swapped && is_inside(path, to)) {
      path.replace(0, to.size(), from);
    }
  }
  for (const std::string& path : {from, to}) {
    const std::shared_ptr<Node> node = node_at(path);
    if (node && S_ISDIR(node->type) && !node->origin.empty()) moved_[node->origin] = path;
  }
}

void Disk::linked(const std::string& from, const std::string& to) { set(to, node_at(from)); }

}  // namespace rankcheck::harness
