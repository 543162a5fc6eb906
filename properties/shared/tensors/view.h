// Internal. A tensor in a chosen layout, as a task carries it: {"dtype", "shape", "bytes"}, and
// unless it is plainly contiguous also "stride", "offset" and the element count of its "storage".
#pragma once

#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/properties/shared/tensors/values.h>

namespace rankcheck::properties {

// Only an upstream gradient may be expanded.
enum class Layout { kContiguous, kTransposed, kStrided, kOffset, kChannelsLast, kExpanded };
const harness::Names& input_layouts();
const harness::Names& upstream_layouts();

// The memory around a view holds a pattern, and is ample, so that a backend that takes the view for
// contiguous stays inside it. An expanded view repeats the first values along the last dimension.
harness::Json make_view(const Array& values, Layout layout);

// Whether a tensor of this shape lies otherwise in the layout than a contiguous one does.
bool shows(Layout layout, const Ints& shape);

// The tensor that `view` stands for, or that it shows once its storage holds other `bytes`.
Array read_view(const harness::Json& view);
Array read_view(const harness::Json& view, const reference::Bytes& bytes);

// Whether `bytes` differ from the view's own storage anywhere outside the tensor.
bool surroundings_differ(const harness::Json& view, const reference::Bytes& bytes);

}  // namespace rankcheck::properties
