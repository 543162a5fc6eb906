// Internal. The part of a case that gathers and collectives share: who takes part, in which
// layouts, and with what sort of values.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/shared/tensors/values.h>

namespace rankcheck::properties {

struct Setting {
  int64_t world = 2;
  // The group that is passed to the subject, which may be all ranks. Empty: none is passed.
  harness::Ints group;
  // For each member; or one for all.
  harness::Names layout = {"contiguous"};
  harness::Names upstream_layout = {"contiguous"};
  std::string values = "plain";
  int64_t seed = 0;

  int64_t members() const { return group.empty() ? world : std::ssize(group); }
  int64_t rank_of(int64_t member) const { return group.empty() ? member : group[member]; }
  const std::string& layout_of(size_t member) const { return layout[member % layout.size()]; }
  const std::string& upstream_layout_of(size_t member) const {
    return upstream_layout[member % upstream_layout.size()];
  }
};

// The contract keys "layout", "dtypes" and "groups".
std::vector<harness::ContractKey> setting_keys(const harness::Names& dtypes);

// `own` and the setting's own field names.
harness::Names with_setting_fields(harness::Names own);
Setting read_setting(const harness::Fields& fields, const harness::Names& styles);
// Leaves out what has its default, and "world", which a case puts first.
void write_setting(const Setting& setting, harness::Json& data);

std::string setting_outside(const Setting& setting, const harness::Scope& scope);
Setting random_setting(harness::Draw& draw, const harness::Scope& scope);

// Subgroups of two and three ranks, with and without rank 0.
std::vector<Setting> small_groups();
// Two ranks with each layout, on both ranks and on one.
std::vector<Setting> small_layouts(const harness::Names& input_layouts);

// A simpler setting, and the members of the old one that it keeps.
struct Shrunk {
  Setting setting;
  harness::Ints kept;
};
std::vector<Shrunk> fewer_ranks(const Setting& setting);
std::vector<Setting> plainer_settings(const Setting& setting);
// The dtypes that come before this one, plainest first.
harness::Names plainer_dtypes(const std::string& dtype);

// "3 ranks, group [1, 2]", and then what follows the kind's own words.
std::string describe_ranks(const Setting& setting);
std::string describe_layouts(const Setting& setting);

void add_traits(const Setting& setting, const std::string& dtype, const harness::Scope& scope,
                std::vector<harness::Trait>& traits);

// A job with the given calls for each member, and none for the other ranks.
harness::Job make_job(const Setting& setting, const harness::Json& options,
                      std::vector<harness::Json> calls);

// Tensors that a case spells out, one for each member; none if the field is absent.
Arrays read_arrays(const harness::Fields& fields, const char* name, int64_t count,
                   const std::string& dtype);
void write_arrays(const Arrays& tensors, const char* name, harness::Json& data);

}  // namespace rankcheck::properties
