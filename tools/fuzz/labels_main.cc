#include <rankcheck/properties/stratified/labels/labels.h>
#include <rankcheck/tools/fuzz/target.h>

void fuzz(std::string_view input) {
  for (const char* column : {"", "label", "2"}) {
    try {
      if (rankcheck::properties::stratified::read_labels(input, column).empty()) std::abort();
    } catch (const rankcheck::harness::UsageError&) {
      continue;
    }
  }
}
