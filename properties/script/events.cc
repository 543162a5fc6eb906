#include <rankcheck/harness/data/packed.h>
#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {
namespace {

std::optional<int64_t> number_or_none(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<int64_t>());
}

Digests digests_in(const Json& values) {
  Digests digests;
  std::ranges::transform(values, std::back_inserter(digests), number_or_none);
  return digests;
}

template <typename Choice>
Choice one_of(const Names& names, const Json& name) {
  return static_cast<Choice>(harness::index_of(names, name.get<std::string>()));
}

std::vector<ParameterSet> sets_in(const Json& event) {
  static const Names sorts = {"ddp", "dtensor", "other"};
  std::vector<ParameterSet> sets;
  for (const Json& set : event.at("sets")) {
    const auto digests = [&](const char* part) { return digests_in(set.at(part)); };
    sets.push_back({one_of<ParameterSet::Sort>(sorts, set.at("sort")), set.at("members"),
                    set.at("model"), set.at("calls"), set.at("is_synced"), set.at("names"),
                    digests("values"), digests("before"), digests("stepped"), digests("midway"),
                    digests("gradient")});
  }
  return sets;
}

Look look_in(const Json& event) {
  Look look{event.at("step"),         number_or_none(event.at("loss")),
            event.at("communicates"), event.at("has_exchanged"),
            event.at("is_stage"),     event.at("has_modules")};
  for (size_t index = 0; index < event.at("names").size(); ++index) {
    const auto at = [&](const char* part) -> const Json& { return event.at(part).at(index); };
    look.weights[at("names")] = {at("sizes"), number_or_none(at("values")),
                                 number_or_none(at("gradients")), at("are_gathered")};
  }
  return look;
}

Evaluated evaluated_in(const Json& event) {
  Evaluated forward{event.at("number"), std::nullopt, event.at("has_drawn")};
  if (const Json& start = event.at("start"); !start.is_null()) {
    forward.start = {number_or_none(start.at("digest")), start.at("layers"), start.at("is_resting"),
                     start.at("where")};
  }
  return forward;
}

Reported reported_in(const Json& event) {
  Reported reported;
  for (const Json& line : event.at("lines"))
    reported.lines.push_back({line.at(0), line.at(1), line.at(2)});
  return reported;
}

Measured measured_in(const Json& event) {
  const auto at = [&](const char* field) -> const Json& { return event.at(field); };
  Measured round{at("losses"),  at("gains"),     at("passes"),     at("values"), at("dtypes"),
                 at("reduced"), at("has_calls"), at("is_by_hand"), at("where")};
  for (const Json& part : at("parts")) {
    round.parts.push_back({part.at("name"), part.at("size"), part.at("count"), part.at("region"),
                           part.at("gradient"), part.at("update"), part.at("rate")});
  }
  return round;
}

ModulesCalled modules_in(const Json& event) {
  ModulesCalled called;
  for (const Json& each : event.at("modules"))
    called.modules.push_back(
        {each.at("name"), each.at("label"), each.at("where"), each.at("width"), each.at("output")});
  return called;
}

LoaderSeen loader_in(const Json& event) {
  LoaderSeen loader{event.at("site"),
                    {},
                    event.at("indices"),
                    event.at("is_even"),
                    event.at("may_have_labels"),
                    event.at("batch_size")};
  for (const Json& each : event.at("data_sets"))
    loader.data_sets.push_back({each.at(0), each.at(1), each.at(2)});
  return loader;
}

Glimpses glimpses_in(const Json& list) {
  Glimpses all;
  for (const Json& each : list)
    all[each.at(0)] = {each.at(1), number_or_none(each.at(2)), each.at(3)};
  return all;
}

RoundBegun round_in(const Json& event) {
  RoundBegun round{event.at("number"), event.at("sketch"), event.at("head")};
  if (const Json& weights = event.at("weights"); !weights.is_null())
    round.weights = glimpses_in(weights);
  if (const Json& found = event.at("surroundings"); !found.is_null())
    round.surroundings = {found.at("counters"), found.at("scales"), found.at("copies")};
  return round;
}

RoundUpdate update_in(const Json& event) {
  RoundUpdate update{event.at("optimizer"), event.at("rates"), glimpses_in(event.at("weights"))};
  for (const Json& each : event.at("states")) update.states[each.at(0)] = glimpses_in(each.at(1));
  return update;
}

FileUsed file_used_in(const Json& event, int rank) {
  return {{rank, one_of<Use>(use_names(), event.at("use")), event.at("line"), event.at("nth")},
          event.at("path"),
          event.at("where"),
          number_or_none(event.at("found")),
          event.at("existed"),
          event.at("failed"),
          event.at("time"),
          event.at("calls")};
}

}  // namespace

std::string ParameterSet::model_key() const { return harness::to_text({sort, members, model}); }

void History::saw(int rank, const Json& event) {
  ++counts_[rank];
  const auto at = [&](const char* field) -> const Json& { return event.at(field); };
  const Json& what = at("what");
  if (what == "group") {
    tell(rank, GroupMade{});
  } else if (what == "model") {
    tell(rank, ModelWrapped{at("gpus"), at("where")});
  } else if (what == "stray load") {
    tell(rank, StrayLoad{at("where")});
  } else if (what == "step") {
    tell(rank, Step{at("number"), at("optimizer"), at("where"), at("gpus"), at("is_skipped")});
  } else if (what == "settled") {
    tell(rank,
         Settled{at("number"), at("is_taken"), at("is_last"), at("where"), at("settings"),
                 number_or_none(at("batch")), at("is_by_loss"), at("reductions"), at("weights"),
                 at("not_finite"), sets_in(event), at("rounds"), at("passes")});
  } else if (what == "look") {
    tell(rank, look_in(event));
  } else if (what == "rows") {
    tell(rank, Rows{at("rows")});
  } else if (what == "save") {
    tell(rank, Saved{at("round"), at("where"), at("size"), at("is_sure"), at("samples")});
  } else if (what == "training") {
    tell(rank, TrainingBegun{at("time")});
  } else if (what == "load") {
    tell(rank, StateLoaded{at("model"), at("where"), at("extra"), at("lacking")});
  } else if (what == "resumed") {
    tell(rank, Resumed{at("path"), at("where"), number_or_none(at("round")), at("may_be_save")});
  } else if (what == "round") {
    tell(rank, round_in(event));
  } else if (what == "fed") {
    tell(rank,
         RoundFed{number_or_none(at("inputs")), number_or_none(at("indices")), at("samples"),
                  number_or_none(at("loader_pass")), number_or_none(at("epoch")), at("loss")});
  } else if (what == "update") {
    tell(rank, update_in(event));
  } else if (what == "catches") {
    tell(rank, ErrorsCaught{});
  } else if (what == "signals") {
    tell(rank, SignalsHandled{at("numbers")});
  } else if (what == "clock") {
    tell(rank, ClockRead{at("passes"), at("is_users")});
  } else if (what == "loader") {
    tell(rank, loader_in(event));
  } else if (what == "detour") {
    tell(rank, Detour{at("line")});
  } else if (what == "alike") {
    tell(rank, BatchChosen{at("trait"), at("traits"), at("indices")});
  } else if (what == "pause") {
    // It only counts as progress.
  } else if (what == "pass") {
    tell(rank, PassBegun{at("number"), at("where"), number_or_none(at("size")),
                         number_or_none(at("length")), at("dataset"), at("shuffles"),
                         at("may_shuffle"), at("is_weighted"), at("choices"),
                         number_or_none(at("epoch")), at("share"), at("seed"), at("site")});
  } else if (what == "batch") {
    tell(rank, BatchFetched{at("number"), at("order"), number_or_none(at("digest")), at("drawn")});
  } else if (what == "exhausted") {
    tell(rank, PassExhausted{at("number")});
  } else if (what == "forward") {
    tell(rank, Forward{at("learns")});
  } else if (what == "evaluated") {
    tell(rank, evaluated_in(event));
  } else if (what == "reported") {
    tell(rank, reported_in(event));
  } else if (what == "measured") {
    tell(rank, measured_in(event));
  } else if (what == "trail") {
    tell(rank, modules_in(event));
  } else if (what == "own") {
    tell(rank, OwnGradient{at("name"), at("gradient")});
  } else if (what == "source") {
    tell(rank, SourceFound{at("source")});
  } else if (what == "draw") {
    tell(rank, Drawn{});
  } else if (what == "warmed up") {
    tell(rank, WarmedUp{});
  } else if (what == "unfit") {
    tell(rank, Unfit{at("why")});
  } else if (what == "file") {
    const FileUsed use = file_used_in(event, rank);
    event.contains("launches") ? tell(rank, LauncherUsed{use, at("launches")}) : tell(rank, use);
  } else if (what == "written") {
    tell(rank, FileWritten{at("path"), number_or_none(at("content")), at("time")});
  } else if (what == "lock") {
    tell(rank, FileLocked{at("path"), at("time")});
  } else if (what == "store") {
    tell(rank, StoreUsed{at("wrote"), at("time")});
  } else if (what == "stream") {
    tell(rank, StreamAwaited{at("time")});
  } else if (what == "ended") {
    tell(rank,
         Ended{at("has_called"), at("compiled"), at("used_wrong_gpu"), at("has_come_to_end")});
  } else {
    throw harness::ProtocolError("there is no event " + harness::to_text(what));
  }
}

}  // namespace rankcheck::properties::script
