// Internal. The host of a C++ subject, and its ranks: the counterpart of rankcheck._worker.
#pragma once

#include <rankcheck/harness/model/subject.h>
#include <rankcheck/harness/ranks/fork_host.h>
#include <rankcheck/native/rank/subject.h>

namespace rankcheck::native {

// What harness::serve_as_host needs to fork ranks of this subject.
harness::Loaded load_native(NativeSubject subject);

// For code that is already in this process. Its host is a fork.
harness::Subject in_this_process(std::string name, NativeSubject subject);

}  // namespace rankcheck::native
