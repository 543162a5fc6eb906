// Internal. A gradient of the ranks beside that of one process, and the ways in which they differ.
#pragma once

#include <rankcheck/properties/shared/rounding.h>

namespace rankcheck::properties {

// A difference below this share is no other direction to speak of.
constexpr double kSlight = 1e-3;

struct Gradients {
  std::string name;
  std::vector<double> got;    // on the ranks
  std::vector<double> alone;  // on one process

  void append(const Gradients& part);
  double ratio() const;  // of their lengths
  double cosine() const;
  // The multiple of `alone` that is nearest to `got`.
  double factor() const { return ratio() * cosine(); }
  // From `got` to `factor` times `alone`.
  double distance(double factor) const;
  // "ratio 0.5, cosine 1".
  std::string figures() const;
};

enum class Deviation {
  kNotFinite,
  kNone,  // There is no gradient at all.
  kOneOverWorld,
  kWorld,
  kUnscaled,  // It is that of one process, where another scale is due.
  kSlightly,
  kConstant,
  kDirection,
};

// How they differ, given that `got` is not `scale` times `alone`. Rounding explains a distance of
// `allowed`.
Deviation deviation_of(const Gradients& gradients, double allowed, double world, double scale);

}  // namespace rankcheck::properties
