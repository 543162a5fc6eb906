// Internal. The real files that a run copies when it first opens them or asks their status, because
// an earlier run went on to change them.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

namespace rankcheck::harness {

// A script that changes a thousand shards must not be started a thousand times. So two changed
// files with one extension stand for all such files, up to twice their size.
class ChangedFiles {
 public:
  void add(const std::string& file);
  bool covers(const std::string& file) const;

 private:
  struct Sort {
    std::set<std::string> files;
    off_t largest = 0;
  };

  std::map<std::string, Sort> by_extension_;
};

}  // namespace rankcheck::harness
