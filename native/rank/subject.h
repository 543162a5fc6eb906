// Internal. A C++ subject, as a rank calls it.
#pragma once

#include <c10/util/intrusive_ptr.h>
#include <rankcheck/harness/data/json.h>

#include <functional>

namespace c10d {
class Backend;
}

namespace rankcheck::native {

using harness::Ints;
using harness::Json;
using BackendPtr = c10::intrusive_ptr<c10d::Backend>;

// What a driver knows of the rank that it runs on.
struct Rank {
  int rank = 0;
  int world = 1;
  // The group of these ranks, or of all ranks for an empty list. Every rank must ask. It is null on
  // a rank that is no member, and in a job that has no process group.
  std::function<const BackendPtr&(const Ints& members)> group;
};

struct NativeSubject {
  Json description = Json::object();
  // Does one task and returns its result.
  std::function<Json(const Json& task, const Rank& rank)> drive;
};

}  // namespace rankcheck::native
