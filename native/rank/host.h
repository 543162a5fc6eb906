// Internal. The host of a C++ subject, and its ranks: the counterpart of rankcheck._worker.
#pragma once

#include <rankcheck/harness/model/subject.h>

namespace rankcheck::native {

// Answers a Host's requests on kChannelFd until it closes.
void serve_native(const NativeSubject& subject);

}  // namespace rankcheck::native
