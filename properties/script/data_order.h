// Internal. Whether a restart goes on with the batches that were due.
#pragma once

#include <rankcheck/properties/script/rounds.h>

namespace rankcheck::properties::script {

struct DataOrder {
  std::optional<Lapse> lapse;
  bool is_seen = false;
  bool is_same = false;
  bool goes_on = false;  // from somewhere else than the start of the training
  // The rounds by which it is behind, or else ahead; and whether those are whole epochs.
  int64_t behind = 0;
  bool is_by_epochs = false;
};

// `all` is the unbroken training, whose other ranks have the rest of an epoch's samples.
// `excess` is how many more rounds the training has with the restart, if both were run to their
// end.
DataOrder data_order_in(const Sequel& sequel, const Timeline& all, std::optional<int64_t> excess);

// The rounds in a pass over the training loader; zero if that is not known.
int64_t epoch_length(const std::vector<const Round*>& rounds);

}  // namespace rankcheck::properties::script
