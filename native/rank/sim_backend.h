// Internal. The c10d backend "sim", which hands each call to the hub.
#pragma once

#include <rankcheck/native/rank/sim_link.h>

namespace rankcheck::native {

// `members` is empty for the group of all ranks. `link` must outlive the backend.
BackendPtr make_sim_backend(SimLink& link, int rank, int size, const Ints& members);

}  // namespace rankcheck::native
