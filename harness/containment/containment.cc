#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <sys/statvfs.h>

#include <fstream>
#include <iterator>

namespace rankcheck::harness {
namespace {

constexpr uintmax_t kLeastFreeBytes = 16 << 20;

}  // namespace

std::string name_of_node(int64_t node) {
  return node == 0 ? real_host_name() : fmt::format("node{}-{:.50}", node, real_host_name());
}

Containment::Containment(const Access& access)
    : access(access),
      root_(std::filesystem::canonical(keeper_.scratch())),
      shared_(folder("shared")),
      real_changes_(access.writable, folder("originals")),
      sockets_(folder("sockets")),
      start_(std::make_shared<Disk>(folder("disks"))) {
  // No name server is in reach, so the names of this machine must be in its table of hosts.
  const Place table = start_->find("/etc/hosts", true);
  std::ofstream(root_ + "/hosts") << std::ifstream(table.source).rdbuf();
  add_host_name(real_host_name());
  // A store of torch's asks for the name of each client, and warns if there is none.
  std::ofstream(root_ + "/hosts", std::ios::app) << "::ffff:127.0.0.1 loopback\n";
  if (table.error == 0) start_->put(table.path, root_ + "/hosts");
}

std::string Containment::folder(const std::string& name) const {
  std::string path = child_of(root_, name);
  std::filesystem::create_directory(path);
  return path;
}

// It exists only on the disks. A path below the user's own TMPDIR might be too long for the sockets
// that multiprocessing makes there.
std::string Containment::temporary_folder(int64_t node) {
  const std::scoped_lock lock(mutex);
  std::string real = folder(fmt::format("tmp-{}", node));
  const Place shown = start_->find(fmt::format("/tmp/rankcheck-node-{}", node), false);
  if (is_untraced || shown.error != 0) return real;
  if (shown.source != real) start_->put(shown.path, real);
  return shown.path;
}

void Containment::show(const std::string& path, const std::string& source) {
  const std::scoped_lock lock(mutex);
  if (const Place place = start_->find(path, false); place.error == 0)
    start_->put(place.path, source);
}

void Containment::add_host_name(const std::string& name) {
  std::ifstream table(root_ + "/hosts");
  if (std::count(std::istream_iterator<std::string>(table), {}, name) == 0)
    std::ofstream(root_ + "/hosts", std::ios::app) << "\n127.0.0.1 " << name << "\n";
}

std::string Containment::host_name(int64_t node) {
  if (node == 0) return "";
  std::string name = name_of_node(node);
  add_host_name(name);
  return name;
}

View Containment::loading_view(std::shared_ptr<Enclosure> enclosure) {
  return {this, std::move(enclosure), start_, RealChanges::kLoading, true};
}

View Containment::view_for_a_run(std::shared_ptr<Enclosure> enclosure, const Disk* from) {
  const std::scoped_lock lock(mutex);
  return {this, std::move(enclosure), new_disk(from), ++runs_, !is_undoing_};
}

std::shared_ptr<Disk> Containment::new_disk(const Disk* from) {
  const std::scoped_lock lock(mutex);
  if (from != nullptr) return std::make_shared<Disk>(*from, Disk::kSharesLargeFiles);
  // Making a mirror and removing it takes longer than a run of a small test, which seldom writes.
  const int64_t version = start_->changes();
  std::unique_ptr<Disk> disk;
  if (const std::scoped_lock taking(spares_->mutex); !spares_->disks.empty()) {
    if (spares_->disks.back().first == version) disk = std::move(spares_->disks.back().second);
    spares_->disks.pop_back();
  }
  if (!disk) disk = std::make_unique<Disk>(*start_, Disk::kSharesLargeFiles);
  if (is_undoing_) real_changes_.undo_in(*disk);
  return {disk.release(), [spares = spares_, version](Disk* released) {
            std::unique_ptr<Disk> used(released);
            const std::scoped_lock keeping(spares->mutex);
            if (used->changes() == 0) spares->disks.emplace_back(version, std::move(used));
          }};
}

void Containment::hide_real_changes(Disk& disk) {
  const std::scoped_lock lock(mutex);
  if (!is_undoing_) real_changes_.undo_in(disk);
}

bool Containment::can_run_programs() const {
  struct statvfs status = {};
  ::statvfs(root_.c_str(), &status);
  return (status.f_flag & ST_NOEXEC) == 0;
}

void Containment::repeat_with_copy_of(const std::string& file, Enclosure& enclosure) {
  changed_files_.add(file);
  enclosure.must_be_repeated = true;
  enclosure.end();
}

void Containment::remember_denials(const Enclosure& enclosure) {
  for (const std::string& words : enclosure.denials()) all_.deny(words);
}

bool Containment::review(const Enclosure& enclosure, Run& run) {
  remember_denials(enclosure);
  enclosure.require_nothing_forbidden();
  const std::scoped_lock lock(mutex);
  is_undoing_ = is_undoing_ || enclosure.has_met_leftovers;
  const bool is_stuck = !run.was_cut && (run.any(Ending::kHung) || run.any(Ending::kWaiting));
  if (run.culprit || run.command || is_stuck) {
    run.obstacles = enclosure.denials();
    if (enclosure.has_written && std::filesystem::space(root_).available < kLeastFreeBytes) {
      run.obstacles.push_back(fmt::format(
          "What it writes is kept in {}, which is full. Set TMPDIR to a folder with more room.",
          parent_of(root_)));
    }
  }
  return !enclosure.has_met_leftovers && !enclosure.must_be_repeated;
}

Names Containment::side_effects() {
  const std::scoped_lock lock(mutex);
  Names lines = real_changes_.list();
  if (is_undoing_) {
    lines.emplace_back(
        "A run found what an earlier one had really written. It was repeated on the files as they "
        "were before the check, and from then on all writes were private.");
  }
  if (is_untraced) {
    lines.emplace_back(
        "This system does not let rankcheck trace the runs. So what they changed is not known, and "
        "each may have found what the one before left.");
  }
  std::ranges::copy(all_.denials(), std::back_inserter(lines));
  return lines;
}

}  // namespace rankcheck::harness
