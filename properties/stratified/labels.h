// Internal. Ways to change the labels of a stratified case.
#pragma once

#include <rankcheck/properties/stratified/case.h>

namespace rankcheck::properties::stratified {

// Group g keeps its first sizes[g] samples, or gains some at the end. One that is left with none is
// gone, and a size past the groups that there are makes a new one.
void resize_groups(Case& c, const Ints& sizes);

// kCounting is 0, 1, 2 and so on, by first appearance. kIdentifiers are too large for a float to
// tell apart.
enum class LabelType { kCounting, kIntegers, kNegative, kStrings, kIdentifiers };
LabelType label_type_of(const Case& c);
void set_label_type(Case& c, LabelType type, harness::Draw& draw);

// Whether the groups' samples lie among one another, or each group's in one run.
bool is_mixed(const Case& c);
void set_mixed(Case& c, bool mixed, harness::Draw& draw);

}  // namespace rankcheck::properties::stratified
