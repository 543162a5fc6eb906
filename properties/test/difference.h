// Internal. The first difference between two values that a test has shown.
#pragma once

#include <rankcheck/properties/test/shown.h>

namespace rankcheck::properties {

struct Difference {
  enum State {
    kNone,
    kBlurred,  // They differ, but rounding could part them as far, and hide any fault.
    kReal,
  } state = kNone;
  std::string path;  // "['loss'][0]"
  std::string what;  // "values", "dtype", ...
  Shown got;
  Shown due;
  // Of values: their distance, and how much of that rounding explains.
  double distance = 0;
  double allowed = 0;
};

struct Likeness {
  bool is_exact = false;  // bit for bit, and in type
  // The dimension whose order does not count, if any.
  std::optional<int64_t> unordered;
  // With either, every element is held to them, and no tolerance is derived.
  std::optional<double> rtol;
  std::optional<double> atol;
  // In kPrecisions: what the body works in, and the share that its inputs were nudged by.
  size_t precision = 0;
  size_t nudge = 0;
};

Difference first_difference(const Shown& got, const Shown& due, const Likeness& likeness);

// Notes in each part of `due` how far it is from that of `nudged`.
void note_movement(Shown& due, const Shown& nudged);

// The ranks' values as one, to be compared with `due`. Tensors are joined along `dim`, and lists of
// items end to end; a tuple or a dict is joined part by part. If they do not fit together, it is
// the text that says so. Throws UsageError if `due` is nothing that could be joined.
Shown joined(const std::vector<const Shown*>& values, const Shown& due, int64_t dim);

}  // namespace rankcheck::properties
