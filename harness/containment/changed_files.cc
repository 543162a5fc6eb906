#include <rankcheck/harness/containment/changed_files.h>
#include <rankcheck/harness/containment/files.h>

#include <algorithm>

namespace rankcheck::harness {
namespace {

// Without its last digits, so that "shard.17" and "shard.18" have the same.
std::string extension_of(const std::string& file) {
  const std::string name = last_name(file.substr(0, file.find_last_not_of("0123456789") + 1));
  return name.substr(std::min(name.rfind('.'), name.size()));
}

}  // namespace

void ChangedFiles::add(const std::string& file) {
  Sort& sort = by_extension_[extension_of(file)];
  sort.files.insert(file);
  sort.largest = std::max(sort.largest, status_of(file).st_size);
}

bool ChangedFiles::covers(const std::string& file) const {
  const auto found = by_extension_.find(extension_of(file));
  if (found == by_extension_.end()) return false;
  const auto& [files, largest] = found->second;
  return files.contains(file) || (files.size() > 1 && status_of(file).st_size <= 2 * largest);
}

}  // namespace rankcheck::harness
