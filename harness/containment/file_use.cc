#include <fmt/format.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/harness/containment/file_use.h>
#include <rankcheck/harness/containment/plain_folders.h>
#include <rankcheck/harness/data/text.h>

#include <climits>

namespace rankcheck::harness {

FileUse::FileUse(const Tracee& thread, View& view, int folder, const std::string& path,
                 Follows follows)
    : view_(view) {
  if (path.empty() || path.size() >= PATH_MAX) throw Errno{path.empty() ? ENOENT : ENAMETOOLONG};
  const std::string name = last_name(path.substr(0, path.find_last_not_of('/') + 1));
  ends_in_dot_ = name.empty() || name == "." || name == "..";
  const std::string start = path.starts_with('/') ? "/" : target_of(thread.link_to(folder));
  if (!start.starts_with('/')) throw Errno{start.empty() ? EBADF : ENOTDIR};
  const std::string shown = view.disk->shown(start);
  place_ = view.disk->find(path.starts_with('/') ? path : child_of(shown, path),
                           follows == kAlways || (follows == kBeforeSlash && path.ends_with('/')),
                           thread.id());
  place_.is_direct = place_.is_direct && shown == start;
  if (place_.type != 0) return;
  const auto writer = view.enclosure->written.find(place_.path);
  if (writer != view.enclosure->written.end() && writer->second != view.run)
    view.enclosure->has_missed_a_file = true;
}

void FileUse::require_way() const {
  if (place_.error != 0) throw Errno{place_.error};
}

void FileUse::require_there() const {
  require_way();
  if (place_.type == 0) throw Errno{ENOENT};
  if (ends_in_slash() && !S_ISDIR(place_.type)) throw Errno{ENOTDIR};
}

std::string FileUse::with_slash(const std::string& path) const {
  return ends_in_slash() ? path + '/' : path;
}

void FileUse::note_look(bool only_folder) const {
  const auto is_left = [&](const std::string& path) {
    return view_.containment->real_changes().is_left_by_another(path, view_.run);
  };
  if (view_.may_write && view_.run != RealChanges::kLoading &&
      (is_left(only_folder ? parent_of(place_.source) : place_.source) ||
       std::ranges::any_of(place_.links, is_left)))
    view_.enclosure->has_met_leftovers = true;
  Snapshots* snapshots = view_.enclosure->snapshots.get();
  if (snapshots == nullptr) return;
  for (const std::string& link : place_.links) snapshots->note_look(link);
  if (only_folder || !view_.enclosure->written.contains(place_.path) || S_ISDIR(place_.type))
    snapshots->note_look(only_folder ? parent_of(place_.path) : place_.path);
}

void FileUse::note(Snapshots::Deed deed) const {
  const bool is_vain = place_.error != 0 || (deed == Snapshots::kMake && place_.type != 0);
  if (view_.enclosure->snapshots && !is_vain && is_private())
    view_.enclosure->snapshots->before(deed, *view_.disk, place_.path);
}

void FileUse::note_listing() const {
  if (view_.enclosure->snapshots) view_.enclosure->snapshots->note_listing(place_.path);
}

void FileUse::note(const Tracee& thread, std::string_view use) const {
  if (view_.journal && !view_.containment->is_shared(place_.path))
    view_.journal->note(thread.id(), use, place_);
}

bool FileUse::is_the_kernels() const {
  return place_.state == Place::kReal &&
         (is_inside(place_.source, "/proc") || is_inside(place_.source, "/sys"));
}

bool FileUse::is_private(bool makes_folder) const {
  Containment& containment = *view_.containment;
  if (place_.state == Place::kNameless || is_the_kernels()) return false;
  if (place_.state != Place::kReal) return true;
  const std::string& real = place_.source;
  if (containment.is_ours(real)) return !containment.is_shared(real);
  const RealChanges& changes = containment.real_changes();
  return !view_.may_write ||
         !(changes.is_writable(real) || (makes_folder && changes.leads_to_writable(real)));
}

void FileUse::require_allowed(const std::string& what) const {
  const std::string& real = place_.source;
  if (view_.containment->real_changes().is_writable(real)) return;
  if (::access((place_.type != 0 ? real : parent_of(real)).c_str(), W_OK) != 0) throw Errno{errno};
  view_.enclosure->forbid(
      fmt::format("a write to {} was stopped, since {} cannot be kept private. To let it really "
                  "happen, add --writable {}",
                  place_.path, what, shell_word(place_.path)));
  throw Errno{EACCES};
}

std::string FileUse::ready(bool is_private, bool replaces_all,
                           const std::function<std::string()>& privately) {
  was_private_ = is_private;
  require_not_plain(place_.path, view_);
  try {
    if (is_private) {
      view_.enclosure->has_written = true;
      view_.enclosure->written.emplace(place_.path, view_.run);
      return with_slash(privately());
    }
    if (is_the_kernels()) {
      // A process may set its own name, say.
      if (!view_.enclosure->has_had(process_of(place_.source)))
        require_allowed("a setting of the kernel's");
    } else if (place_.state == Place::kReal && !view_.containment->is_ours(place_.source)) {
      view_.containment->real_changes().will_change(place_.source, view_.run, replaces_all);
    }
    return to_look();
  } catch (const std::system_error& error) {
    const std::string cause = error.code().message();
    const bool lacks_room = error.code().value() == ENOSPC || error.code().value() == EDQUOT;
    view_.enclosure->forbid(fmt::format(
        "a write to {} was stopped, since no copy of it could be made ({}).{}", place_.path, cause,
        lacks_room ? " Set TMPDIR to a folder with more room." : ""));
    throw Errno{error.code().value()};
  }
}

void FileUse::require_right_to_write() const {
  if (::access(view_.disk->take(place_.path).c_str(), W_OK) != 0) throw Errno{errno};
}

bool FileUse::needs_copy_to_read() const {
  return place_.error == 0 && S_ISREG(place_.type) && place_.state != Place::kOwn &&
         view_.run != RealChanges::kLoading && view_.containment->is_copied_first(place_.source) &&
         is_private() && ::access(place_.source.c_str(), R_OK | W_OK) == 0;
}

std::string FileUse::to_read() {
  if (!needs_copy_to_read()) return to_look();
  return ready(true, false, [&] { return view_.disk->own(place_.path); });
}

// Who has the real file open would not see what is written to the copy.
void FileUse::before_copy_is_written() const {
  Enclosure& enclosure = *view_.enclosure;
  const bool is_held = enclosure.holds(place_.source);
  if (is_held && view_.run != RealChanges::kLoading &&
      (!view_.containment->is_copied_first(place_.source) ||
       enclosure.deferred.files.contains(place_.source))) {
    view_.containment->repeat_with_copy_of(place_.source, enclosure);
    throw Errno{EINTR};
  }
  if (is_held ||
      (status_of(place_.source).st_nlink > 1 && !view_.disk->is_in_a_mirror(place_.source))) {
    enclosure.deny(fmt::format(
        "It wrote to a private copy of {0}, which cannot be seen through the file's other hard "
        "links, or by a reader that had it open already. --writable {0} lets it really write.",
        place_.path));
  }
}

std::string FileUse::to_write(Keeps keeps) {
  return ready(is_private(), keeps == kNothing, [&] {
    require_right_to_write();  // before a copy is made in vain
    if (place_.state != Place::kOwn) before_copy_is_written();
    return view_.disk->own(place_.path, keeps == kContent);
  });
}

std::string FileUse::to_change_status(bool needs_owner) {
  require_there();
  const uid_t user = ::geteuid();
  if (needs_owner && place_.state != Place::kNameless && user != 0 && user != place_.owner)
    throw Errno{EPERM};
  const mode_t type = place_.type;
  if (place_.state == Place::kReal && !S_ISREG(type) && !S_ISDIR(type) && !S_ISLNK(type)) {
    require_allowed("a device, a pipe or a socket");
    return to_look();
  }
  return ready(is_private(), false, [&] {
    // Once the file is the run's own, nothing tells us when it is written.
    if (view_.enclosure->deferred.files.contains(place_.source)) before_copy_is_written();
    return view_.disk->own(place_.path);
  });
}

std::string FileUse::to_make(bool makes_folder) {
  require_way();
  if (place_.type != 0) throw Errno{EEXIST};
  if (is_inside(place_.source, "/proc")) throw Errno{ENOENT};
  return ready(is_private(makes_folder), true, [&] { return view_.disk->take(place_.path); });
}

std::string FileUse::to_take() {
  require_way();
  return ready(is_private(), false, [&] { return view_.disk->take(place_.path); });
}

void FileUse::settle() {
  if (was_private_) view_.disk->made_or_removed(place_.path);
}

void FileUse::show_if_not_empty() {
  if (!was_private_ || !S_ISDIR(place_.type) || place_.state == Place::kOwn) return;
  std::string first;
  view_.disk->list(view_.disk->find(place_.path, false), 0, [&](const Disk::Entry& entry) {
    if (entry.name != "." && entry.name != "..") first = entry.name;
    return first.empty();
  });
  if (!first.empty()) view_.disk->take(child_of(place_.path, first));
}

}  // namespace rankcheck::harness
