// Internal. Lets a run read a data set without a stop for each file.
//
// A stop costs ten times as much as the open itself. So a process that reads many files asks
// whether their folder is plain: real, untouched, and with nothing in it that reading could
// disturb. It then opens them with flags that the filter lets pass. If the run changes such a
// folder after all, it is repeated, and the folder is plain no more. So no race can hide behind
// this.
#pragma once

#include <fcntl.h>
#include <rankcheck/harness/containment/file_use.h>

namespace rankcheck::harness {

// With or without O_PATH. No program has another use for them all at once.
constexpr uint32_t kPlainRead = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK | O_SYNC;

bool declare_plain(const Place& folder, View& view);
// Before the run changes this path.
void require_not_plain(const std::string& path, View& view);

}  // namespace rankcheck::harness
