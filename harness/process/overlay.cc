#include <fcntl.h>
#include <fmt/format.h>
#include <mntent.h>
#include <rankcheck/harness/process/channel.h>
#include <rankcheck/harness/process/overlay.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <fstream>
#include <set>

namespace rankcheck::harness {
namespace {

namespace fs = std::filesystem;

void must(bool worked, const std::string& what) {
  if (!worked) throw std::system_error(errno, std::generic_category(), what);
}

// A name for a folder that stays true whatever is mounted over it, and has no comma or colon.
std::string pinned(const fs::path& path) {
  return fmt::format("/proc/self/fd/{}", ::open(path.c_str(), O_PATH));
}

// True if it took a user namespace too.
bool unshare_mounts() {
  if (::unshare(CLONE_NEWNS) == 0) return false;
  const uid_t user = ::geteuid();
  const gid_t group = ::getegid();
  must(::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "cannot make a user namespace");
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << fmt::format("{0} {0} 1", user);
  std::ofstream("/proc/self/gid_map") << fmt::format("{0} {0} 1", group);
  return true;
}

// An overlay does not show what is mounted inside its folder, so each of those needs its own.
std::vector<std::pair<fs::path, std::string>> mounts_from(const fs::path& folder) {
  std::set<fs::path> paths = {folder};
  FILE* table = ::setmntent("/proc/self/mounts", "r");
  while (const mntent* entry = ::getmntent(table)) {
    if (std::string_view(entry->mnt_dir).starts_with(folder.string() + "/"))
      paths.insert(entry->mnt_dir);
  }
  ::endmntent(table);
  std::vector<std::pair<fs::path, std::string>> mounts;
  for (const fs::path& path : paths) mounts.emplace_back(path, pinned(path));
  return mounts;
}

bool mount_overlay(const fs::path& target, const std::string& lower, const fs::path& layer,
                   bool is_users) {
  fs::create_directories(layer / "upper");
  fs::create_directories(layer / "work");
  fs::permissions(layer / "upper", fs::status(lower).permissions());
  const std::string options =
      fmt::format("lowerdir={},upperdir={},workdir={},{}", lower, (layer / "upper").string(),
                  (layer / "work").string(), is_users ? "userxattr" : "redirect_dir=on");
  return ::mount("rankcheck", target.c_str(), "overlay", 0, options.c_str()) == 0;
}

// In a process of its own, which leaves its descriptors to its exit.
bool mount_overlays(const fs::path& scratch) {
  const fs::path folder = fs::current_path();
  if (folder == "/") throw std::runtime_error("the working folder is /");
  const bool is_users = unshare_mounts();
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0, "cannot mount");
  const auto mounts = mounts_from(folder);
  // A disk cannot take the writes if it is an overlay itself, or lies inside the folder.
  fs::create_directories(scratch / "memory");
  must(::mount("rankcheck", (scratch / "memory").c_str(), "tmpfs", 0, nullptr) == 0,
       "cannot mount");
  const fs::path disk = pinned(scratch);
  const fs::path memory = pinned(scratch / "memory");
  for (int number = 0; const auto& [target, lower] : mounts) {
    const std::string layer = std::to_string(number++);
    if (!fs::is_directory(lower)) {
      fs::copy_file(lower, target, fs::copy_options::overwrite_existing);
      continue;
    }
    must(mount_overlay(target, lower, disk / layer, is_users) ||
             mount_overlay(target, lower, memory / layer, is_users),
         "cannot mount an overlay on " + target.string());
  }
  return is_users;
}

}  // namespace

Overlay::Overlay(const fs::path& scratch) {
  auto [ours, theirs] = socket_pair();
  const pid_t pid = ::fork();
  if (pid < 0) throw HarnessError("the system refused another process");
  if (pid == 0) {
    Channel parent(std::move(theirs));
    try {
      std::vector<int> entered;
      if (mount_overlays(scratch)) entered.push_back(::open("/proc/self/ns/user", O_RDONLY));
      entered.push_back(::open("/proc/self/ns/mnt", O_RDONLY));
      parent.send({{"type", "mounted"}}, entered);
    } catch (const std::exception& error) {
      parent.send({{"type", "refused"}, {"message", error.what()}});
    }
    ::_exit(0);
  }
  theirs.close();
  Channel child(std::move(ours));
  const Json reply = child.receive().value_or(Json::object());
  ::waitpid(pid, nullptr, 0);
  namespaces_ = child.take_descriptors();
  if (!namespaces_.empty()) return;
  throw UsageError(fmt::format(
      "the working folder cannot be kept safe from the script here ({}). Run it in a copy of "
      "the folder, with --in-place.",
      reply.value("message", "no cause is known")));
}

Names Overlay::namespaces() const {
  Names paths;
  for (const Descriptor& each : namespaces_)
    paths.push_back(fmt::format("/proc/{}/fd/{}", ::getpid(), each.get()));
  return paths;
}

}  // namespace rankcheck::harness
