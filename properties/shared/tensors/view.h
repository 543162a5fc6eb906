// Internal. A tensor in a chosen layout, as a task carries it: {"dtype", "shape", "bytes"}, and
// unless it is plainly contiguous also "stride", "offset" and the element count of its "storage".
#pragma once

#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::properties {

// "contiguous" comes first. Only an upstream gradient may be "expanded".
const harness::Names& input_layouts();
const harness::Names& upstream_layouts();

// The memory around a view holds a pattern, and is ample, so that a backend that takes the view for
// contiguous stays inside it. An expanded view repeats the first values along the last dimension.
harness::Json make_view(const Array& values, std::string_view layout);

// A copy of the storage that holds these `bytes`, and the view within it.
struct OpenView {
  Array storage;
  Array tensor;
};
OpenView open_view(const harness::Json& view, const harness::Json& bytes);
inline OpenView open_view(const harness::Json& view) { return open_view(view, view.at("bytes")); }

}  // namespace rankcheck::properties
